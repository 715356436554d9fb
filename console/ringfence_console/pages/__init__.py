"""The pages. Each change is a form, whose answer leads to the next page."""

"""The store: model versions and JSON documents, in a folder or in object storage."""

"""Maps each preset's name to the recipe that builds and trains it."""

from torch import Tensor

from ringfence_core.detector.blueprint import Shape
from ringfence_schemas.errors import RingfenceError
from ringfence_trainer import PRESETS
from ringfence_trainer.recipes.images import ImageRecipe
from ringfence_trainer.recipes.paper import ConvAutoencoder, PaperSVDD
from ringfence_trainer.recipes.recipe import Recipe
from ringfence_trainer.recipes.reconstruction import BatchNormAutoencoder, ProfileAutoencoder
from ringfence_trainer.recipes.tabular import TabularRecipe


def recipe_for(preset: str, shape: Shape | None, rows: Tensor) -> Recipe:
    match preset:
        case "default":
            return ImageRecipe(shape) if shape else TabularRecipe.suited_to(rows)
        case "batchnorm-autoencoder":
            return BatchNormAutoencoder(shape)
        case "profile-autoencoder":
            return ProfileAutoencoder(shape)
        case "stacked-autoencoder":
            return ProfileAutoencoder(shape, hidden=(128, 64), epochs=100)
        case "conv-autoencoder":
            return ConvAutoencoder(shape)
        case "deep-svdd":
            return PaperSVDD(shape, "one-class")
        case "soft-deep-svdd":
            return PaperSVDD(shape, "soft-boundary")
    raise RingfenceError(f"there is no preset {preset!r}: choose from {', '.join(PRESETS)}")

"""Augmentations as text, such as `shift+cutout|overlay@0.5`.

`+` chains, `|` chooses per sample and binds tighter, `@P` applies with a probability, and `:VALUE`
sets the first parameter. `selected` stands for whatever the run's selector picks.
"""

from typing import NamedTuple

from jaxgap.core import registry, values
from jaxgap.core.errors import JaxgapError

SELECTED = "selected"


class Step(NamedTuple):
    name: str
    value: float | None = None
    probability: float = 1.0

    def __str__(self) -> str:
        value = "" if self.value is None else f":{_spelt(self.value)}"
        return self.name + value + (f"@{_spelt(self.probability)}" * (self.probability != 1))


def _spelt(number: float) -> str:
    return f"{number:.12f}".rstrip("0").rstrip(".")


def _step(text: str) -> Step:
    head, at, chance = text.partition("@")
    name, colon, value = head.partition(":")
    name = name.strip()
    name = SELECTED if name.lower() == SELECTED else registry.find("augmentation", name).name
    probability = values.number(f"The probability of {name}", chance, float) if at else 1.0
    if not 0 <= probability <= 1:
        raise JaxgapError(f"The probability of {name} must be between 0 and 1, not {chance}.")
    number = values.number(f"The value of {name}", value, float) if colon else None
    return Step(name, number, probability)


def parse(text: str) -> list[list[Step]]:
    """A chain of choices."""
    return [[_step(option) for option in link.split("|")] for link in text.split("+")]


def canonical(text: str) -> str:
    return "+".join("|".join(map(str, link)) for link in parse(text))


def names(*texts: str) -> set[str]:
    return {step.name for text in texts for link in parse(text) for step in link}

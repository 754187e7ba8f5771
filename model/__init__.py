"""Pure reference models, one for each contract: no IO, no clock, no import of any target."""

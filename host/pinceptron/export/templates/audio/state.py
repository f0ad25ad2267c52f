"""The endpoint detector and feature extractor of sound."""

from pinceptron_device.sound import Ear, Sound

from ..macros import IS_CONTINUOUS, SOUND_VERSION

_ear = Ear(Sound(IS_CONTINUOUS, SOUND_VERSION))

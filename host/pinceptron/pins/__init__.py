"""The public API for sampling, recording, teaching and deploying. See docs/host-api.md."""

from ..acquisition.examples import Example, ExampleFile
from ..acquisition.recorder import Recorder
from ..acquisition.sampler import Sample, Sampler
from ..acquisition.teaching import Teaching
from ..deployment.deploy import UndeployResult, deploy, undo_deploy
from ..deployment.installation import DeploymentResult
from ..deployment.monitor import Status, watch
from ..deployment.mqtt import Mqtt
from ..deployment.pull import PullResult, pull
from ..deployment.signals import Signals

__all__ = [
    "DeploymentResult",
    "Example",
    "ExampleFile",
    "Mqtt",
    "PullResult",
    "Recorder",
    "Sample",
    "Sampler",
    "Signals",
    "Status",
    "Teaching",
    "UndeployResult",
    "deploy",
    "pull",
    "undo_deploy",
    "watch",
]

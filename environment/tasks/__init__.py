"""The tasks. To add one, write its file and name it here."""

from ...protocol.support.settings import Registry
from .base import TaskSettings

TASKS = Registry[TaskSettings](
    "task",
    __name__,
    {
        "mountain-car": "mountain_car:MountainCar",
        "mountain-car-printed": "mountain_car:PrintedMountainCar",
        "flyer": "flyer:Flyer",
        "gym": "gym:Gym",
    },
)

import inspect
import pickle
from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from misstep.core.frozen import quick_init


@quick_init
@dataclass(frozen=True, slots=True)
class Point:
    x: int
    y: int = 2
    tags: list = field(default_factory=list, kw_only=True)

    def __post_init__(self):
        if self.x < 0:
            raise ValueError("negative")


def test_it_is_made_as_any_dataclass():
    assert (Point(1).y, Point(1, 3).y, Point(x=1, tags=["a"]).tags) == (2, 3, ["a"])
    assert Point(1).tags is not Point(1).tags
    assert pickle.loads(pickle.dumps(replace(Point(1), y=5))) == Point(1, 5)
    assert list(inspect.signature(Point).parameters) == ["x", "y", "tags"]


def test_it_refuses_what_any_dataclass_does():
    with pytest.raises(ValueError, match="negative"):
        Point(-1)
    with pytest.raises(TypeError, match=r"Point\.__init__\(\) takes"):
        Point(1, 2, [])
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2

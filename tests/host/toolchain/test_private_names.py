"""Private identifiers share short names only where that cannot change a program."""

from pinceptron.toolchain.private_names import assign_short_names, replace_private_names


def test_unrelated_modules_share_a_name_and_an_importer_follows_it():
    sources = {"a": "def _first(): pass", "b": "def _second(): pass", "c": "from .a import _first"}
    short_names = assign_short_names(sources)
    assert short_names == {"_first": "_0", "_second": "_0"}
    assert replace_private_names(sources["c"], short_names) == "from .a import _0"


def test_the_attributes_of_a_class_hierarchy_stay_distinct():
    sources = {
        "a": "class Base:\n def f(self): self._first = 1",
        "b": "class Left(Base): pass",
        "c": "class Leaf(b.Left):\n def g(self): self._second = 2",
    }
    assert len(set(assign_short_names(sources).values())) == 2


def test_names_of_the_firmware_of_strings_and_of_other_objects_are_kept():
    source = """from _thread import allocate_lock
def __getattr__(name): return getattr(sys.implementation, '_machine'), sys.implementation._mpy
raise ValueError('call _setup first')"""
    assert assign_short_names({"a": source}) == {}

"""Which text columns are scored as states."""

import pytest

from tests.formats.reading import read_content

TABLE = "station,time,load,mode,comment,load_flag,label\n" + "a,2024-03-14T12:00Z,1,run,hello,G,ok\n" * 3


@pytest.mark.parametrize(("settings", "states"), [({}, ["mode"]), ({"ignore": ("Mode",)}, []), ({"feed": "table"}, [])])
def test_a_sensors_mode_is_a_state_and_its_remarks_flags_and_labels_are_not(tmp_path, settings, states):
    assert read_content(tmp_path, TABLE, **settings).states == states

from io import BytesIO

from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, dcmread, dcmwrite

from cemnode.reports.encoding import CHARACTER_SET, include, item

WORDS = st.text("abz éß乳\r\n", max_size=9).map(str.strip)
LEAVES = st.fixed_dictionaries(
    {},
    optional={
        "TextValue": WORDS,
        "UID": st.from_regex(r"1(\.[1-9][0-9]{0,3}){1,4}", fullmatch=True),
        "GraphicData": st.tuples(st.integers(0, 4096), st.integers(0, 4096)),
        "Rows": st.integers(0, 65535),
    },
)
TREES = st.recursive(
    LEAVES,
    lambda trees: st.builds(
        lambda leaf, children: leaf | {"ContentSequence": children},
        LEAVES,
        st.lists(trees, max_size=3),
    ),
    max_leaves=8,
)


def as_item(tree):
    return item(**{k: list(map(as_item, v)) if type(v) is list else v for k, v in tree.items()})


def as_dataset(tree):
    dataset = Dataset()
    for keyword, value in tree.items():
        children = list(map(as_dataset, value)) if type(value) is list else None
        setattr(dataset, keyword, children or (list(value) if type(value) is tuple else value))
    return dataset


def written(dataset, implicit_vr):
    dataset.SpecificCharacterSet = CHARACTER_SET
    dcmwrite(file := BytesIO(), dataset, implicit_vr=implicit_vr, little_endian=True)
    return file.getvalue()


@given(TREES, st.booleans())
def test_items_are_written_as_pydicom_writes_data_sets(tree, implicit_vr):
    ours = written(include(Dataset(), as_item(tree)), implicit_vr)
    assert ours == written(as_dataset(tree), implicit_vr)
    assert dcmread(BytesIO(ours), force=True).get("TextValue") == tree.get("TextValue")

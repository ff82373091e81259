import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from recengine.spreadsheets import escaped, unescaped


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.none() | st.text("'=+-@\t\r\n 0až", max_size=4)), st.booleans())
def test_marked_text_is_no_formula_and_comes_back_whole(texts, everything):
    marked = escaped(pa.array(texts, pa.string()), everything)
    assert not [text for text in marked.to_pylist() if text and text[0] in "=+-@\t\r"]
    assert unescaped(marked, everything).to_pylist() == texts

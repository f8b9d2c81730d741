from misstep.models.sentence_encoders import Memo


def test_a_batch_larger_than_the_memo_is_whole_and_its_last_inputs_are_kept():
    memo, computed = Memo(2), []

    def upper(inputs):
        computed.append("".join(text for (text,) in inputs))
        return [text.upper() for (text,) in inputs]

    for letters in "abca", "ca", "bc", "cb", "a":
        assert "".join(memo.get([(one,) for one in letters], upper)) == letters.upper()
    assert computed == ["abc", "b", "a"]

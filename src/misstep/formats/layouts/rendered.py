"""The turns of a prompt that a chat template has made into one text."""

import re

from misstep.core.trace import Message

_ROLE = "system|developer|user|assistant|model|chatbot|tool|ipython|observation"
_HEADER = re.compile(
    rf"(?:<\|im_start\|>|<start_of_turn>|<\|turn>|<\|start_header_id\|>|<\|start\|>)({_ROLE})\b"
    r"(?:<\|(?:im_sep|end_header_id|message)\|>)?"
    rf"|<[|｜](?:im_|message_)?({_ROLE})(?:_token)?[|｜]>(?:(?:{_ROLE})<\|im_middle\|>)?"
    r"|(\[(?:/?INST|SYSTEM_PROMPT)\])",
    re.IGNORECASE,
)
_SPECIAL = re.compile(
    r"<[|｜][\w▁]{2,40}[|｜]>|</?s>|<(?:[be]os|sop|pad|end_of_turn|turn\|)>"
    r"|\[(?:gMASK|/SYSTEM_PROMPT)\]"
)
# What is left of a header once the special tokens are skipped. Llama's has a blank line after it
# and, like Phi's end of turn, nothing before it.
_LINE_HEADER = re.compile(r"^(system|user|assistant|model|tool)(?:\n|\Z)", re.MULTILINE)
_GLUED_HEADER = re.compile(r"(system|user|assistant|ipython)\n\n")
_ROLES = {
    **dict.fromkeys(("developer", "[system_prompt]"), "system"),
    **dict.fromkeys(("model", "chatbot", "[/inst]"), "assistant"),
    **dict.fromkeys(("ipython", "observation"), "tool"),
    "[inst]": "user",
}


def rendered_turns(prompt: str) -> list[Message]:
    """The last is the assistant's, with whatever was written for it. No turns for a bare text."""
    for pattern in _HEADER, _GLUED_HEADER, _LINE_HEADER:
        headers = list(pattern.finditer(prompt))
        written = [header[header.lastindex or 0].lower() for header in headers]
        roles = [_ROLES.get(role, role) for role in written]
        if "user" not in roles or roles[-1] != "assistant":
            continue
        if pattern is not _HEADER and prompt[: headers[0].start()].strip():
            continue  # a role's name is a common word
        ends = [*(header.start() for header in headers), len(prompt)]
        starts = [0, *(header.end() for header in headers)]
        texts = (_SPECIAL.sub("", prompt[a:b]).strip() for a, b in zip(starts, ends, strict=True))
        # DeepSeek's system prompt has no header.
        first, *turns = map(Message, ["system", *roles], texts)
        return [first, *turns] if first.text else turns
    return []

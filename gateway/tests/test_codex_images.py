"""Codex drops an image that comes beside `structuredContent`. tests/judges runs Codex itself."""

import pytest
from mcp_types import Implementation
from toy_upstream import Toy

pytestmark = pytest.mark.xdist_group("gateway-codex")

IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
DATA = {"dose": "5 µM"}
DATA_AS_TEXT = {"type": "text", "text": '{"dose":"5 µM"}'}
CAPTION = {"type": "text", "text": "Figure 1"}


@pytest.fixture(scope="module")
def gateway(module_rig):
    gateway = module_rig.gateway()
    gateway.register("toy", f"{module_rig.serve(Toy(tools=['says']).app()).url}/mcp")
    return gateway


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_only_codex_gets_the_data_as_text_and_only_beside_an_image(gateway, mode):
    codex, other = (
        gateway.user(mode=mode, client_info=Implementation(name=name, version="1"))
        for name in ("codex-mcp-client", "claude-code")
    )

    def reply(user, *content):
        result = user.raw("toy_says", content=content, structuredContent=DATA)
        blocks = [block.model_dump(by_alias=True, exclude_none=True) for block in result.content]
        return blocks, result.structured_content

    assert reply(codex, DATA_AS_TEXT, IMAGE) == ([DATA_AS_TEXT, IMAGE], None)
    assert reply(codex, CAPTION, IMAGE) == ([DATA_AS_TEXT, CAPTION, IMAGE], None)
    assert reply(codex, CAPTION) == ([CAPTION], DATA)
    assert reply(other, CAPTION, IMAGE) == ([CAPTION, IMAGE], DATA)

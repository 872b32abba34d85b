"""The cache diagnosis on vLLM, against its own counts."""

from engines import launch
from harness.ports import reserve_port
from interop.agent import CHAT_TEMPLATE, check_five_runs
from interop.chats import Chat, evictors, evidence, letters, verdict
from interop.programs import LOOPBACK


def test_each_run_of_an_agent_gets_its_reason_on_vllm(sidecar_for):
    flags = [*launch.VLLM_REPORTING, "--chat-template", CHAT_TEMPLATE, "--max-model-len", 2048]
    with launch.Engine(launch.vllm(reserve_port(), *flags)) as vllm:

        def empty_the_cache():
            LOOPBACK.open(f"{vllm.url}/reset_prefix_cache", b"").close()

        check_five_runs(lambda: sidecar_for(vllm), launch.MODEL, empty_the_cache, block_tokens=32)


def test_large_blocks_and_eviction_on_vllm(sidecar_for):
    """The blocks are as large as a hybrid model's, and four of the five can be used."""
    block = 256
    flags = ["--block-size", block, "--num-gpu-blocks-override", 5, "--max-model-len", 4 * block]
    with launch.Engine(launch.vllm(reserve_port(), *launch.VLLM_REPORTING, *flags)) as vllm:
        sidecar = sidecar_for(vllm)

        def begin(text):
            chat = Chat(sidecar, model=launch.MODEL)
            chat.say(text)
            return chat

        short = begin("Every shelf holds something interesting today. " * 26)
        last = short.say("Go on.")
        assert 200 < last["input_length"] < block and last["cached_tokens"] == 0
        assert (*verdict(last), last["missed_tokens"]) == ("none", None, 0)

        mine = begin(letters("mine", 1020))
        assert 2 * block < mine.records[0]["input_length"] < 3 * block - 40
        Chat(sidecar, model=launch.MODEL).say("Hello.")
        assert verdict(mine.say("Go on.")) == ("none", None)

        other = begin(letters("other", 1500)).records[0]
        last = mine.say("Go on.")
        assert (*verdict(last), evictors(last)) == ("not_reused", "evicted", [other["request_id"]])
        mine.check_loss(block)
        blocks = sum(-(-x["input_length"] // block) for x in (other, mine.records[-2]))
        assert 0 <= evidence(last)["needed_kv_tokens"] - (blocks + 1) * block <= block

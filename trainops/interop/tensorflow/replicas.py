"""Running accumulators, and SyncReplicasOptimizer with them, in one thread that never waits."""

from collections import defaultdict
from collections.abc import Sequence

from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import Graph, Node, Ref


def hand_out_tokens(graph: Graph) -> None:
    """SyncReplicasOptimizer's train op waits at a queue for the global step, which another thread puts
    there after each update. Here it does that thread's work first, and then reads the step itself."""
    for queue in [x for x in graph.nodes.values() if x.attrs.get("shared_name") == "sync_token_q"]:
        users = [node for node in graph.nodes.values() if Ref(queue.name) in node.inputs]
        refills = [x for x in users if x.op.startswith("QueueEnqueueMany") and _follows_a_take(graph, x)]
        if len(refills) != 1 or (tokens := graph[refills[0].inputs[1]]).op != "Fill":
            continue
        step = graph[tokens.inputs[1]]
        for node in users:
            if node.op in ("QueueDequeue", "QueueDequeueV2"):
                is_read = step.op in ("ReadVariableOp", "Identity")
                node.become(step.op if is_read else "Identity", step.inputs if is_read else [Ref(step.name)])
                node.follows += _and_descendants(graph, refills[0])
        refills[0].become("NoOp", [])
        refills[0].controls.append(tokens.name)


def _follows_a_take(graph: Graph, node: Node) -> bool:
    return any(each.op.endswith("AccumulatorTakeGradient") for each in graph.reached([node.name]))


def _and_descendants(graph: Graph, first: Node) -> list[str]:
    found = {first.name: None}
    for node in graph.reached(graph.nodes):
        if any(name in found for name in node.predecessors()):
            found[node.name] = None
    return list(found)


def wait_for_gradients(graph: Graph, roots: Sequence[str]) -> None:
    """Where TensorFlow would block for more gradients, skip the take, and with it all that comes after."""
    flow = Flow(graph, roots)
    pushes = defaultdict(list)
    for node in flow.nodes:
        if node.op.endswith("AccumulatorApplyGradient"):
            pushes[flow.source(node.inputs[0])].append(node)
    for take in flow.nodes:
        if take.op.endswith("AccumulatorTakeGradient"):
            handle, required = take.inputs
            held = graph.add(f"{take.name}/ready/held", "AccumulatorNumAccumulated", take, [handle], "int32")
            held.controls = list(take.controls)
            held.follows = [
                push.name for push in pushes[flow.source(handle)] if take not in graph.reached([push.name])
            ]
            ready = graph.add(f"{take.name}/ready", "GreaterEqual", take, [Ref(held.name), required], "bool")
            take.inputs[1] = graph.gate(f"{take.name}/gate", take, required, Ref(ready.name), True)

"""The only module that asks which Keras backend and which devices are in use.

Importing it imports neither Keras nor TensorFlow.
"""

import atexit
import ctypes
import dataclasses
import functools
import importlib.util
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spiral_keras.errors import UserError

BACKENDS = ("tensorflow", "jax")
WORKLOADS = ("general", "decoding")


@dataclasses.dataclass(frozen=True)
class Hardware:
    """The devices of this process."""

    name: str
    gpus: int
    threads: int
    precision: str  # The fastest Keras dtype policy for training.

    @property
    def search_threads(self) -> int:
        """The number of batches that are decoded concurrently."""
        return 1 if self.gpus else self.threads


_hardware: Hardware | None = None
_default_workload = "general"


def set_default_workload(workload: str) -> None:
    """Choose the workload for a later `configure_backend()`, without importing anything."""
    global _default_workload
    _default_workload = workload


def configure_backend(workload: str | None = None) -> Hardware:
    """Import the backend and set its threads and kernels. Only the first call has an effect.

    Args:
        workload: With "general", the default, oneDNN's kernels split each operation over the
            cores, which is best for training. With "decoding", each core runs a batch of its own
            without oneDNN, because a search has small operations whose shapes change at every
            step. Both can train and translate. JAX has one configuration for both.

    Returns:
        The devices that were found.

    Raises:
        UserError: If `workload` is unknown, or the backend is unsupported or not installed.
    """
    global _hardware
    workload = workload or _default_workload
    if workload not in WORKLOADS:
        raise UserError(f"workload must be {' or '.join(WORKLOADS)}, not {workload!r}")
    if _hardware is None:
        name = os.environ["KERAS_BACKEND"] = get_backend_name()
        if name not in BACKENDS:
            raise UserError(
                f"the Keras backend {name!r} is not supported; set KERAS_BACKEND to "
                f"{' or '.join(BACKENDS)}"
            )
        if not is_installed(name):
            raise UserError(f"KERAS_BACKEND is {name}, which is not installed: pip install {name}")
        _hardware = _configure_tensorflow(workload) if name == "tensorflow" else _configure_jax()
    return _hardware


def get_backend_name() -> str:
    """Return the backend that Keras has, or else the one that it will get.

    That is KERAS_BACKEND, or else TensorFlow if it is installed. ~/.keras/keras.json counts only
    if the program has imported Keras itself.
    """
    if "keras" in sys.modules:
        return sys.modules["keras"].backend.backend()
    return os.environ.get("KERAS_BACKEND") or (
        "tensorflow" if is_installed("tensorflow") else "jax"
    )


def is_installed(package: str) -> bool:
    """Return whether `package` can be imported, without importing it."""
    if package in sys.modules:
        return sys.modules[package] is not None
    return importlib.util.find_spec(package) is not None


def set_environment_defaults() -> None:
    """Set the variables that TensorFlow and Keras read when they are first imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if not is_installed("tensorflow"):  # As on Windows. Keras would still try to import it.
        os.environ.setdefault("KERAS_BACKEND", "jax")


def is_tensorflow() -> bool:
    """Return whether tf.data, tf.distribute and tensorflow-text are in use."""
    return get_backend_name() == "tensorflow"


def require_tensorflow(feature: str) -> None:
    """Raise `UserError` unless the backend is TensorFlow, which `feature` needs."""
    if not is_tensorflow():
        raise UserError(
            f"{feature} needs the TensorFlow backend, not {get_backend_name()}: install "
            "TensorFlow and set KERAS_BACKEND=tensorflow (on Windows, in WSL)"
        )


def requires_fixed_shapes() -> bool:
    """Return whether every function is compiled once per shape, as on JAX."""
    return not is_tensorflow()


def supports_xla(network: Any) -> bool:
    """Return whether Keras allows XLA here. It does not for cuDNN's LSTMs or on Apple's GPUs."""
    previous_value = network.jit_compile if network.compiled else False
    with warnings.catch_warnings(action="ignore"):
        network.jit_compile = True
    is_supported = network.jit_compile
    network.jit_compile = previous_value
    return is_supported


def trace_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` as a `tf.function`. On JAX, where a loop compiles itself, return it."""
    if not is_tensorflow():
        return function
    import tensorflow as tf

    return tf.function(function, autograph=False)


def compile_function(
    network: Any, function: Callable[..., Any], xla: bool = False
) -> Callable[..., Any]:
    """Compile a function that uses the current weights of `network`.

    Args:
        network: The Keras layer whose weights `function` reads.
        function: A function whose positional arguments are nests of arrays and integers.
        xla: Whether to compile with XLA, once for each shape and each Python integer. JAX always
            does. Otherwise one graph serves all values, and all sizes of every axis but the last
            axis of a floating-point array.
    """
    if not is_tensorflow():
        return _compile_for_jax(network, function)
    import tensorflow as tf

    # A partial hides the annotations and the bound instance from TensorFlow's introspection.
    function = functools.partial(function)
    if xla:
        return tf.function(function, autograph=False, jit_compile=True)
    graphs: dict[int, Any] = {}

    def get_dynamic_spec(argument: Any) -> tf.TensorSpec:
        if type(argument) is int:
            return tf.TensorSpec([], tf.int32)
        shape: list[int | None] = [None] * len(argument.shape)
        if shape and tf.as_dtype(argument.dtype).is_floating:
            shape[-1] = argument.shape[-1]
        return tf.TensorSpec(shape, argument.dtype)

    def call_graph(*arguments: Any) -> Any:
        leaf_count = len(tf.nest.flatten(arguments))  # Optional parts change the structure.
        if leaf_count not in graphs:
            signature = tf.nest.map_structure(get_dynamic_spec, arguments)
            graphs.setdefault(leaf_count, tf.function(function, signature, autograph=False))
        return graphs[leaf_count](*arguments)

    return call_graph


def compile_host_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a JAX function without weights for the CPU, so that it never waits for a GPU."""
    import jax

    compiled = jax.jit(function)
    cpu = jax.devices("cpu")[0]

    def call_on_cpu(*arguments: Any) -> Any:
        with jax.default_device(cpu):
            return jax.device_get(compiled(*arguments))

    return call_on_cpu


def _compile_for_jax(network: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    import jax
    import keras

    @functools.partial(jax.jit, static_argnums=(2, 3))
    def call_stateless(weights: list[Any], arrays: list[Any], constants: tuple, tree: Any) -> Any:
        leaves = [x if x is not None else arrays[index] for index, x in enumerate(constants)]
        with keras.StatelessScope(list(zip(network.weights, weights, strict=True))):
            return function(*jax.tree.unflatten(tree, leaves))

    def call_compiled(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        constants = tuple(leaf if type(leaf) is int else None for leaf in leaves)
        return call_stateless([weight.value for weight in network.weights], leaves, constants, tree)

    return call_compiled


class DatasetThreadGuard:
    """Lets tf.data's threads leave Python before the interpreter shuts down.

    A prefetching thread that asks for the interpreter lock during shutdown blocks forever, and
    its iterator's destructor then waits for it.
    """

    IDLE_SECONDS = 0.1

    def __init__(self) -> None:
        self.is_exiting = False
        self.active_calls: set[object] = set()
        self.last_call_time = 0.0
        atexit.register(self.wait_until_idle)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` from a dataset's thread, or end the dataset if the program is exiting."""
        call_id = object()
        self.active_calls.add(call_id)
        try:
            if self.is_exiting:
                raise StopIteration
            return function(*arguments)
        finally:
            self.last_call_time = time.monotonic()
            self.active_calls.remove(call_id)

    def wait_until_idle(self) -> None:
        """End all datasets, and wait until their threads have stopped calling Python."""
        self.is_exiting = True
        if not self.last_call_time and not self.active_calls:
            return
        time.sleep(self.IDLE_SECONDS)
        while self.active_calls or time.monotonic() - self.last_call_time < self.IDLE_SECONDS:
            time.sleep(self.IDLE_SECONDS)


dataset_thread_guard = DatasetThreadGuard()


@contextmanager
def deterministic_graphs() -> Iterator[None]:
    """Disable the graph optimization that merges sums in an order set by the threads' timing.

    With it, the last bits of a gradient vary, so that no run can be repeated or resumed exactly.
    """
    if not is_tensorflow():
        yield
        return
    import tensorflow as tf

    option = "arithmetic_optimization"
    previous_value = tf.config.optimizer.get_experimental_options().get(option)
    tf.config.optimizer.set_experimental_options({option: False})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({option: previous_value})


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Discard the output of C++ code that ignores `TF_CPP_MIN_LOG_LEVEL=3`."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    original_stderr = os.dup(2)
    try:
        with tempfile.TemporaryFile() as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(original_stderr, 2)
        os.close(original_stderr)


def _configure_tensorflow(workload: str) -> Hardware:
    is_general = workload == "general"
    # TensorFlow reads this variable once, when it is imported.
    uses_onednn = os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", str(int(is_general))) == "1"
    uses_onednn = uses_onednn and "tensorflow" not in sys.modules
    thread_count = _count_threads()
    _retain_freed_memory()
    with suppress_stderr():
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
        with suppress(RuntimeError):  # The calling program has initialized TensorFlow already.
            tf.config.threading.set_inter_op_parallelism_threads(thread_count)
            tf.config.threading.set_intra_op_parallelism_threads(thread_count if is_general else 1)
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)

    if not gpus:
        uses_bfloat16 = uses_onednn and _has_bfloat16_instructions()
        return _describe_cpu(thread_count, "mixed_bfloat16" if uses_bfloat16 else "float32")
    details = tf.config.experimental.get_device_details(gpus[0])
    name = f"{len(gpus)} × {details.get('device_name', 'GPU')}"
    precision = _select_gpu_precision(details.get("compute_capability", (0,))[0])
    return Hardware(name, len(gpus), thread_count, precision)


def _configure_jax() -> Hardware:
    import jax

    device = jax.devices()[0]  # Only TensorFlow distributes training over several devices.
    if device.platform == "cpu":
        return _describe_cpu(_count_threads(), "float32", " (JAX)")
    compute_capability = float(getattr(device, "compute_capability", 0))
    precision = _select_gpu_precision(compute_capability)
    return Hardware(f"{device.device_kind} (JAX)", 1, _count_threads(), precision)


def _describe_cpu(thread_count: int, precision: str, suffix: str = "") -> Hardware:
    unit = "thread" if thread_count == 1 else "threads"
    return Hardware(f"CPU, {thread_count} {unit}{suffix}", 0, thread_count, precision)


def _select_gpu_precision(compute_capability: float) -> str:
    if compute_capability >= 8:
        return "mixed_bfloat16"
    return "mixed_float16" if compute_capability >= 7 else "float32"


def _count_threads() -> int:
    """Return OMP_NUM_THREADS if it is set, or else the number of usable cores."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal():
        return int(requested) or 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _has_bfloat16_instructions() -> bool:
    """Return whether the CPU has AVX-512 BF16, as AMD's have since Zen 4."""
    return sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def _retain_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system and mapping it again next step."""
    if sys.platform == "linux":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3  # The option codes of mallopt.
        for option, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)

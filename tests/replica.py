"""Train on two replicas, and print a JSON report of their data and weights for test_cluster.py."""

import hashlib
import json
import os
import sys

import keras
import tensorflow as tf

import spiral_keras
from spiral_keras.training import trainer
from spiral_keras.training.optimizers import SynchronizedLossScaleOptimizer


def collect_shards(strategy, dataset, step_count):
    """Return, for each local replica, the unpadded sources of its first `step_count` batches."""
    shards = {}
    for _, batch in zip(range(step_count), dataset, strict=False):
        for replica, sources in enumerate(strategy.experimental_local_results(batch["source"])):
            rows = [row[row != 0].tolist() for row in sources.numpy()]
            shards.setdefault(replica, []).extend(rows)
    return list(shards.values())


def compute_weight_checksums(strategy, network):
    """Return one checksum for each local replica's copy of the weights."""
    digests = {}
    for weight in network.trainable_weights:
        for replica, copy in enumerate(strategy.experimental_local_results(weight.value)):
            digests.setdefault(replica, hashlib.sha256()).update(copy.numpy().tobytes())
    return [digest.hexdigest() for digest in digests.values()]


def simulate_overflow(strategy):
    """Return [weight, loss scale] after an overflow on replica 1, then after a finite step."""
    with strategy.scope():
        weight = keras.Variable([1.0])
        optimizer = SynchronizedLossScaleOptimizer(keras.optimizers.SGD(1.0), 4.0)
        optimizer.build([weight])

    def apply_gradient(second_gradient):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        optimizer.apply([tf.where(tf.equal(replica, 1), [second_gradient], [2.0])], [weight])

    run_step = tf.function(lambda gradient: strategy.run(apply_gradient, (gradient,)))
    results = []
    for gradient in (float("inf"), 2.0):
        run_step(tf.constant(gradient))
        results.append([float(weight.numpy()[0]), float(optimizer.dynamic_scale.numpy())])
    return results


def main():
    if "TF_CONFIG" not in os.environ:
        [cpu] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
    report = {}
    fit_in_stages = trainer.fit_in_stages

    def fit_and_report(network, sampler, schedule, callbacks, distribute_dataset):
        strategy = network.distribute_strategy
        dataset = distribute_dataset(sampler, 0)
        report["shards"] = collect_shards(strategy, dataset, len(sampler) // 2)
        fit_in_stages(network, sampler, schedule, callbacks, distribute_dataset)
        state = callbacks[0].state
        report["weight_checksums"] = compute_weight_checksums(strategy, network)
        report["history"] = state.history
        report["batches_per_step"] = state.token_count / schedule.step / sampler.batch_tokens
        report["overflow"] = simulate_overflow(strategy)

    trainer.fit_in_stages = fit_and_report
    options = {"limit": 200, "max_steps": 40, "validate_every": 10, "minutes": 5}
    spiral_keras.train("toy", out=sys.argv[1], **options, **json.loads(sys.argv[2]))
    print(json.dumps(report))


if __name__ == "__main__":
    main()

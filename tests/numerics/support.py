from trainops.checkpoint import open_checkpoint


def saved(run, path):
    """What a save holds, key by key."""
    run.save(path)
    with open_checkpoint(path) as checkpoint:
        return {key: checkpoint.read(key).tolist() for key in checkpoint.entries}

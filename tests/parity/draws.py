"""Lockstep's random draws, which are functions of the seed and of what they are for."""

SEED = 17
SAMPLES, EVALUATION_MASKS, ACTIVE_BLOCKS = 2, 8, 10


def mix(x):
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def derive(key, *counters):
    for counter in counters:
        key = mix(mix(key + 0x9E3779B97F4A7C15) ^ counter)
    return key


def sample_key(step, place):
    return derive(SEED, SAMPLES, step, place)


def evaluation_key(row):
    return derive(SEED, EVALUATION_MASKS, row)


def mask(ids, key, probability, tokenizer, view=0):
    """The masked ids, and as labels the originals of the chosen ones."""
    special, size = set(tokenizer.all_special_ids), len(tokenizer)
    masked, labels = list(ids), [-100] * len(ids)
    for position, id_ in enumerate(ids):
        bits = derive(key, 2**32 + view, position)
        if id_ in special or bits >> 32 >= int(probability * 2**32):
            continue
        labels[position] = id_
        share = bits % 2**32 / 2**32
        if share < 0.9:
            masked[position] = tokenizer.mask_token_id if share < 0.8 else derive(bits, 0) % size
    return {"input_ids": masked, "labels": labels}


def other_row(key, row, rows):
    """The row whose source is the second segment, or None for this row's own target."""
    coin = derive(key, 2**33)
    return (row + 1 + derive(coin, 0) % (rows - 1)) % rows if coin % 2 else None


def active_blocks(step, blocks, layers, interval):
    period = (step - 1) // interval
    return sorted(range(blocks), key=lambda it: derive(SEED, ACTIVE_BLOCKS, period, it))[:layers]

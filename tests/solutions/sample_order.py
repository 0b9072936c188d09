def sample_order(length, rng):
    left = right = int(rng.integers(length))
    order = [left]
    while len(order) < length:
        go_right = rng.random() < 0.5
        if left == 0 or (go_right and right < length - 1):
            right += 1
            order.append(right)
        else:
            left -= 1
            order.append(left)
    return order

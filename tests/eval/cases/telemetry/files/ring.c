#include <string.h>

#include "telemetry.h"

void ring_init(struct ring *ring, uint8_t *storage, size_t capacity)
{
    memset(ring, 0, sizeof *ring);
    ring->data = storage;
    ring->capacity = capacity;
}

int ring_write(struct ring *ring, const uint8_t *bytes, size_t count)
{
    if (count > ring->capacity - ring->used)
        return -1;
    for (size_t i = 0; i < count; i++)
        ring->data[(ring->head + ring->used + i) % ring->capacity] = bytes[i];
    ring->used += count;
    return 0;
}

int ring_read(struct ring *ring, uint8_t *bytes, size_t count)
{
    if (count > ring->used)
        return -1;
    for (size_t i = 0; i < count; i++)
        bytes[i] = ring->data[(ring->head + i) % ring->capacity];
    ring->head = (ring->head + count) % ring->capacity;
    ring->used -= count;
    return 0;
}

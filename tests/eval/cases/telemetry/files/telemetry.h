#ifndef TELEMETRY_H
#define TELEMETRY_H

#include <stddef.h>
#include <stdint.h>

#define FRAME_SIZE 3

struct ring {
    uint8_t *data;
    size_t capacity, head, used;
};

struct sample {
    uint8_t channel;
    int32_t reading;
};

/* The capacity must be positive. */
void ring_init(struct ring *ring, uint8_t *storage, size_t capacity);
int ring_write(struct ring *ring, const uint8_t *bytes, size_t count);
int ring_read(struct ring *ring, uint8_t *bytes, size_t count);

int frame_decode(const uint8_t *bytes, size_t count, struct sample *sample);

int topic_name(char *out, size_t size, const char *site, const char *sensor);

#endif

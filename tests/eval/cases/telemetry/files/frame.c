#include "telemetry.h"

int frame_decode(const uint8_t *bytes, size_t count, struct sample *sample)
{
    if (count != FRAME_SIZE)
        return -1;
    int32_t raw = (int32_t)bytes[1] * 256 + bytes[2];
    sample->channel = bytes[0];
    sample->reading = raw >= 0x8000 ? raw - 0x10000 : raw;
    return 0;
}

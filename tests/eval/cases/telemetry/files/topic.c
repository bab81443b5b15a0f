#include <string.h>

#include "telemetry.h"

int topic_name(char *out, size_t size, const char *site, const char *sensor)
{
    if (strlen(site) + strlen(sensor) + 2 > size)
        return -1;
    strcpy(out, site);
    strcat(out, "/");
    strcat(out, sensor);
    return 0;
}

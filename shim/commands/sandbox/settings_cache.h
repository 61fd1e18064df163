/* Copying the settings takes longer than a whole start, so one copy serves until /etc changes. */
#pragma once

/* The folder that holds a current copy. It is kept for as long as this process lives. */
const char *settings_cache_get(void);

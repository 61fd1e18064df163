/*
 * Aligned columns on stdout. Cells may be anyone's text: control characters are escaped.
 *
 *     struct columns table = {0};
 *     columns_add_row(&table, CELLS("ID", "STATUS"));
 *     columns_add_row(&table, CELLS(id, status));
 *     columns_print(&table);
 */
#pragma once

#include "base/text.h"

enum {
    COLUMNS_MAX = 12
};

/* A NULL cell is empty. */
struct cells {
    const char *text[COLUMNS_MAX];
};
#define CELLS(...) ((struct cells){{__VA_ARGS__}})

struct columns {
    size_t widths[COLUMNS_MAX];
    LIST(struct cells) rows;
};

void print_escaped_line(const char *text);

/* The texts must last until the table is printed. */
void columns_add_row(struct columns *table, struct cells row);
void columns_print(const struct columns *table);
/* For rows without end: prints one now, in the widths that the table has. */
void columns_print_row(const struct columns *table, struct cells row);

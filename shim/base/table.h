/*
 * Aligned columns on stdout. Cells may be anyone's text: control characters are escaped.
 *
 *     struct table table = {0};
 *     table_add_row(&table, CELLS("ID", "STATUS"));
 *     table_add_row(&table, CELLS(id, status));
 *     table_print(&table);
 */
#pragma once

#include "base/text.h"

enum {
    TABLE_MAX_COLUMNS = 12
};

/* A NULL cell is empty. */
struct cells {
    const char *text[TABLE_MAX_COLUMNS];
};
#define CELLS(...) ((struct cells){{__VA_ARGS__}})

struct table {
    size_t widths[TABLE_MAX_COLUMNS];
    LIST(struct cells) rows;
};

/* The texts must last until the table is printed. */
void table_add_row(struct table *table, struct cells row);
void table_print(const struct table *table);
/* For rows without end: prints one now, in the widths that the table has. */
void table_print_row(const struct table *table, struct cells row);

#include "base/columns.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

enum {
    GAP = 2,
    MAX_WIDTH = 80, /* one long cell must not push every other row off the screen */
};

/* Returns how many characters that took. */
static size_t add_cell(struct buffer *line, const char *text)
{
    size_t width = 0;
    size_t at = line->size;
    buffer_add_escaped(line, text ? text : "");
    for (; at < line->size; at++)
        width += (line->data[at] & 0xc0) != 0x80;
    return width;
}

void print_escaped_line(const char *text)
{
    columns_print_row(&(struct columns){0}, CELLS(text));
}

void columns_add_row(struct columns *table, struct cells row)
{
    AUTO_BUFFER struct buffer scratch = {0};
    for (size_t column = 0; column < COLUMNS_MAX; column++) {
        size_t width = add_cell(&scratch, row.text[column]);
        if (width > table->widths[column])
            table->widths[column] = width < MAX_WIDTH ? width : MAX_WIDTH;
    }
    *LIST_ADD(&table->rows) = row;
}

void columns_print_row(const struct columns *table, struct cells row)
{
    AUTO_BUFFER struct buffer line = {0};
    size_t padding = 0;
    for (size_t column = 0; column < COLUMNS_MAX; column++) {
        size_t width = 0;
        if (row.text[column] && *row.text[column]) {
            memset(buffer_reserve(&line, padding), ' ', padding);
            buffer_resize(&line, line.size + padding);
            padding = 0;
            width = add_cell(&line, row.text[column]);
        }
        padding += GAP + (width < table->widths[column] ? table->widths[column] - width : 0);
    }
    buffer_add_text(&line, "\n");
    fwrite(line.data, 1, line.size, stdout);
}

void columns_print(const struct columns *table)
{
    EACH(row, table->rows)
        columns_print_row(table, *row);
}

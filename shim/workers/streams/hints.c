/* The kernel tells no one of a failed write or a missing file, but programs say so themselves. */
#include <stdio.h>
#include <string.h>

#include "lib/inspect/complaint.h"
#include "workers/streams/streams.h"

static void report_complaints(struct streams *streams, const struct buffer *output)
{
    complaint_list complaints = {0};
    complaints_find(output->data, output->size, &complaints);
    EACH(complaint, complaints) {
        union stream_report report = {.complaint = {complaint->error, complaint->about_folder, ""}};
        snprintf(report.complaint.paths, sizeof report.complaint.paths, "%s",
                 strings_join(complaint->paths, " "));
        streams_report(streams, REPORT_COMPLAINT, &report);
    }
}

/* From the end, where the complaint that ended the run is. */
static void report_paths(struct streams *streams, const struct buffer *output)
{
    const char *text = output->data;
    size_t told = 0;
    for (size_t end = output->size, start; end && told < MAX_NAMED_PATHS;
         end = start ? start - 1 : 0) {
        for (start = end; start && text[start - 1] && strchr(PLAIN_PATH_BYTES, text[start - 1]);)
            start--;
        while (end > start && text[end - 1] == '.')
            end--;
        if (end == start || text[start] != '/' || end - start > MAX_NAMED_PATH_BYTES)
            continue;
        union stream_report report = {.path = ""};
        memcpy(report.path, text + start, end - start);
        streams_report(streams, REPORT_PATH, &report);
        told++;
    }
}

void hints_report(struct streams *streams)
{
    report_complaints(streams, &streams->err.recent);
    report_complaints(streams, &streams->out.recent);
    report_paths(streams, &streams->err.recent);
    report_paths(streams, &streams->out.recent);
}

#include "commands/failure.h"

#include "base/calendar.h"
#include "base/fd.h"
#include "base/json.h"
#include "lib/kernel/terminal.h"

struct engine_log engine_log;

/* containerd takes the message from here, and other engines from stderr. */
static void log_for_engine(const char *message)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int log =
        engine_log.path ? open(engine_log.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644)
                        : -1;
    if (log < 0)
        return;
    buffer_add_text(&text, "agentsbx: ");
    buffer_add_escaped(&text, message);
    if (text_equal(engine_log.format, "json")) {
        struct json_writer writer;
        json_begin(&writer, &line, false);
        json_open_object(&writer, NULL);
        json_put_text(&writer, "level", "error");
        json_put_text(&writer, "msg", text.data);
        json_put_text(&writer, "time", calendar_now().text);
        json_close_object(&writer);
        json_end(&writer);
    } else {
        buffer_format(&line, "%s error %s\n", calendar_now().text, text.data);
    }
    (void)write_all(log, line.data, line.size);
}

int report_failure(int exit_code)
{
    terminal_give_back();
    print_notice(error_text());
    log_for_engine(error_text());
    return exit_code;
}

/* Compiling a filter takes longer than the rest of a start, so the result is kept. */
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/filter.h"

enum {
    MAX_ENTRY_BYTES = sizeof(struct digest) + BPF_MAXINSNS * sizeof(struct sock_filter),
};

static void describe_number(struct buffer *text, uint64_t number)
{
    buffer_add(text, &number, sizeof number);
}

static void describe_names(struct buffer *text, strings names)
{
    describe_number(text, names.count);
    EACH(name, names)
        buffer_add(text, *name, strlen(*name) + 1);
}

static void describe_action(struct buffer *text, enum filter_action action, struct maybe error)
{
    describe_number(text, action);
    describe_number(text, error.set ? (uint64_t)error.value : UINT64_MAX);
}

static void describe_profile(struct buffer *text, const struct seccomp_profile *profile)
{
    describe_number(text, profile->set);
    describe_action(text, profile->default_action, profile->default_error);
    describe_names(text, profile->architectures);
    describe_number(text, profile->rules.count);
    EACH(rule, profile->rules) {
        describe_names(text, rule->names);
        describe_action(text, rule->action, rule->error);
        describe_number(text, rule->conditions.count);
        EACH(condition, rule->conditions) {
            describe_number(text, condition->index);
            describe_number(text, condition->op);
            describe_number(text, condition->value);
            describe_number(text, condition->value_two);
        }
    }
}

/* All that the program depends on: the plan, libseccomp and this very binary. */
static int key_of(const struct syscall_plan *plan, struct digest *key)
{
    struct stat self;
    if (stat("/proc/self/exe", &self) < 0)
        return -1;
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, filter_library_version());
    describe_number(&text, self.st_ino);
    buffer_add(&text, &self.st_ctim, sizeof self.st_ctim);
    describe_profile(&text, &plan->guards);
    describe_profile(&text, &plan->allowlist);
    describe_profile(&text, &plan->caller);
    *key = digest_of(text.data, text.size);
    return 0;
}

/* An entry is the hash of the program, then the program. */
static bool read_entry(const char *path, struct buffer *entry)
{
    struct stat file;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &file) < 0 || file.st_uid != geteuid() || (file.st_mode & 077) ||
        read_all(fd, MAX_ENTRY_BYTES, entry) < 0 || entry->size <= sizeof(struct digest))
        return false;
    struct digest sum = digest_of(entry->data + sizeof sum, entry->size - sizeof sum);
    if (memcmp(entry->data, &sum, sizeof sum) != 0)
        return false;
    buffer_drop_front(entry, sizeof sum);
    return true;
}

static void write_entry(const char *path, const struct filter *filter)
{
    AUTO_BUFFER struct buffer entry = {0};
    size_t size = filter->length * sizeof *filter->code;
    struct digest sum = digest_of(filter->code, size);
    buffer_add(&entry, &sum, sizeof sum);
    buffer_add(&entry, filter->code, size);
    /* Failing to keep it costs only time. */
    if (make_folders(path_parent(path), 0700) == 0)
        (void)replace_file(AT_FDCWD, path, entry.data, entry.size, 0600);
}

int filter_compile_cached(const struct syscall_plan *plan, const char *folder, struct filter *out)
{
    struct digest key;
    if ((!plan->allowlist.set && !plan->caller.set) || key_of(plan, &key) < 0)
        return filter_compile(plan, out);

    AUTO_BUFFER struct buffer entry = {0};
    const char *path = path_from(folder, key.hex);
    if (read_entry(path, &entry))
        return filter_from_bytes(plan, entry.data, entry.size, out);
    if (filter_compile(plan, out) < 0)
        return -1;
    write_entry(path, out);
    malloc_trim(0); /* or init and the monitor would inherit libseccomp's freed heap */
    return 0;
}

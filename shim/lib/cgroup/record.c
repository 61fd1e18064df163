/* A sandbox's groups as its state holds them. */
#include "lib/cgroup/cgroup.h"

void cgroups_write(struct json_writer *writer, const char *key, const struct cgroups *cgroups)
{
    json_open_object(writer, key);
    json_open_array(writer, "v1");
    EACH(folder, cgroups->v1) {
        json_open_object(writer, NULL);
        json_put_text(writer, "controllers", folder->controllers);
        json_put_text(writer, "path", folder->path);
        json_close_object(writer);
    }
    json_close_array(writer);
    json_put_text(writer, "unified", cgroups->unified);
    json_put_text(writer, "unit", cgroups->unit);
    json_put_text(writer, "slice", cgroups->slice);
    json_put_bool(writer, "wrapped", cgroups->wrapped);
    json_put_bool(writer, "is_child", cgroups->is_child);
    json_close_object(writer);
}

JSON_OBJECT_READER(read_folder,
                   REQUIRED("controllers", json_read_text, struct cgroup_folder, controllers),
                   REQUIRED("path", json_read_text, struct cgroup_folder, path))
JSON_LIST_READER(read_folders, cgroup_folders, read_folder)

int cgroups_read(const struct json *value, void *out)
{
    static const struct json_field fields[] = {
        FIELD("v1", read_folders, struct cgroups, v1),
        FIELD("unified", json_read_text, struct cgroups, unified),
        FIELD("unit", json_read_text, struct cgroups, unit),
        FIELD("slice", json_read_text, struct cgroups, slice),
        FIELD("wrapped", json_read_bool, struct cgroups, wrapped),
        FIELD("is_child", json_read_bool, struct cgroups, is_child),
        {0},
    };
    return json_read_object(value, fields, out);
}

/* The effective policy, as one document. */
#include "base/units.h"
#include "decide/policy/policy.h"

/* The values that one place has in each document of the chain, the base first. */
typedef LIST(const struct json *) layers;

static const struct json *member_named(const struct json *object, const char *key)
{
    JSON_EACH(member, object)
        if (text_equal(member->key, key))
            return member;
    return NULL;
}

static void write_layers(struct json_writer *writer, const char *key, layers values,
                         const struct policy *policy);

static void write_amount(struct json_writer *writer, const char *key, const struct limit_type *type,
                         uint64_t amount)
{
    if (amount == UNLIMITED)
        json_put_null(writer, key);
    else if (type->read == json_read_count || type->read == json_read_thousandths)
        json_put_decimal(writer, key, type->format(amount));
    else
        json_put_text(writer, key, type->format(amount));
}

/* Ceilings follow from more than the text, so these come from the typed policy. */
static void write_limits(struct json_writer *writer, const struct policy *policy)
{
    json_open_object(writer, "limits");
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++) {
        json_open_object(writer, limit_types[limit].name);
        write_amount(writer, "default", &limit_types[limit], policy->limits[limit].fallback);
        write_amount(writer, "max", &limit_types[limit], policy->limits[limit].max);
        if (policy->limits[limit].idle)
            json_put_bool(writer, "idle", true);
        json_close_object(writer);
    }
    json_close_object(writer);
}

static layers values_of(layers objects, const char *key)
{
    layers values = {0};
    EACH(object, objects) {
        /* A new pattern drops the keywords that came with the old one. */
        if (text_equal(key, "keywords") && json_get_text(*object, "pattern"))
            values = (layers){0};
        const struct json *member = member_named(*object, key);
        if (member)
            *LIST_ADD(&values) = member;
    }
    return values;
}

static void write_members(struct json_writer *writer, layers objects, const struct policy *policy)
{
    strings written = {0};
    EACH(object, objects) {
        JSON_EACH(member, *object) {
            bool top = !(*object)->parent;
            if (strings_contain(written, member->key) ||
                (top && text_equal(member->key, "extends")))
                continue;
            strings_add(&written, member->key);
            layers values = values_of(objects, member->key);
            if (top && text_equal(member->key, "limits"))
                write_limits(writer, policy);
            else if (values.count)
                write_layers(writer, member->key, values, policy);
        }
    }
}

static strings added_up(layers lists)
{
    strings all = {0};
    EACH(list, lists) {
        if ((*list)->type == JSON_NULL)
            all = (strings){0};
        JSON_EACH(item, *list)
            if (!strings_contain(all, item->text))
                strings_add(&all, item->text);
    }
    return all;
}

static void write_layers(struct json_writer *writer, const char *key, layers values,
                         const struct policy *policy)
{
    const struct json *last = values.items[values.count - 1];
    if (last->type == JSON_OBJECT) {
        json_open_object(writer, key);
        write_members(writer, values, policy);
        json_close_object(writer);
    } else if (last->type == JSON_ARRAY &&
               !TEXT_IS_ONE_OF(key, "command", "engine", "args", "keywords")) {
        json_put_strings(writer, key, added_up(values));
    } else {
        json_put_tree(writer, key, last);
    }
}

void policy_write(struct json_writer *writer, const struct policy *policy)
{
    json_open_object(writer, NULL);
    json_put_null(writer, "extends");
    write_members(writer, (layers){policy->documents.items, policy->documents.count}, policy);
    json_close_object(writer);
}

/* Hardening of generated configs. The seeds are fixed, and a failure prints its config. */
#include "config_support.h"

#include <stdio.h>
#include <stdlib.h>

#include "guarantees.h"

enum {
    ROUNDS = 1500
};

static unsigned short random_state[3];

static size_t below(size_t count)
{
    return (size_t)nrand48(random_state) % count;
}

/* A grammar: each $name in a text becomes one of that name's |-separated choices. */
static const struct pair grammar[] = {
    {"config", "{'ociVersion':'1.0.2','process':$process,'root':{'path':'$root','readonly':$bool},"
               "$hostname'mounts':[$mounts],'annotations':{$pod$annotation},'hooks':{$hooks},"
               "'linux':{$maps'namespaces':[$ns_pid$ns_net$ns_ipc$ns_uts$ns_cgroup$ns_time"
               "{'type':'mount'$path}$ns_user],'resources':$resources,'sysctl':{$sysctl},"
               "'devices':[$device],'maskedPaths':[$masked],'rootfsPropagation':'$propagation'"
               "$seccomp}}"},
    {"process", "{'args':['true'],'cwd':'$place','env':[$env$env$env'A=1'],'noNewPrivileges':$bool,"
                "'user':{'uid':$id,'gid':$id,'additionalGids':[$id,$id]},'capabilities':{$caps},"
                "'rlimits':[$rlimit{'type':'RLIMIT_NOFILE','soft':0,'hard':$unsigned}]$priority}"},
    {"resources", "{'memory':{'limit':$signed,'swap':$signed,'reservation':$signed,"
                  "'disableOOMKiller':$bool},'cpu':{'quota':$signed,'period':$period,"
                  "'burst':$unsigned,'realtimeRuntime':$signed},'pids':{'limit':$signed},"
                  "'blockIO':{$rates},'unified':{$unified},'devices':[{'allow':$bool}]}"},
    {"bool", "true|false"},
    {"id", "0|0|0|1|1000|65534|4294967294"},
    {"signed", "0|0|-1|-2|1|1000|50000|150001|4294967296|9223372036854775807|-9223372036854775807"},
    {"unsigned", "0|1|1000|70000|4294967296|9223372036854775808|18446744073709551615"},
    {"period", "0|0|1|1000|33333|100000|1000000|1000001|18446744073709551615"},
    {"amount", "0|1|7|90|4096|999999|999999999999|unlimited|"},
    {"limit", "timeout|memory|cpus|pids|output|disk|disk_rate|file_size|open_files|cpu_time"},
    {"variable", "TIMEOUT|MEMORY|CPUS|PIDS|OUTPUT|DISK|DISK_RATE|FILE_SIZE|OPEN_FILES|CPU_TIME"},
    {"env", "|'AGENTSBX_$variable=$amount',|'AGENTSBX_$variable=$amount',|'HOME=$place',|"
            "'USER=root',|'GOMAXPROCS=64',|'https_proxy=x',|'API_TOKEN=x',"},
    {"annotation", "'a':'b'|'agentsbx.$limit':'$amount'"},
    {"pod", "||'io.kubernetes.cri.sandbox-id':'$pod_id','io.kubernetes.cri.sandbox-uid':'uid',"
            "'io.kubernetes.cri.container-type':'$pod_role',|'io.container.manager':'libpod',"},
    {"pod_id", FAKE_POD "|" FAKE_POD "|other"},
    {"pod_role", "container|container|sandbox"},
    {"caps", "|'ambient':['CAP_NET_RAW']|'inheritable':['CAP_CHOWN']|"
             "'bounding':['CAP_SYS_ADMIN'],'effective':['CAP_SYS_ADMIN'],'permitted':['CAP_KILL']"},
    {"rlimit", "|{'type':'RLIMIT_$resource','soft':0,'hard':$unsigned},|"
               "{'type':'RLIMIT_$resource','soft':18446744073709551615,"
               "'hard':18446744073709551615},"},
    {"resource", "FSIZE|CORE|RTPRIO|NICE|STACK"},
    {"priority", "|,'oomScoreAdj':-1000|,'oomScoreAdj':500|,'scheduler':{'policy':'SCHED_FIFO'}|"
                 ",'ioPriority':{'class':'IOPRIO_CLASS_RT'}"},
    {"rates", "|'throttleReadBpsDevice':[$rate]|'throttleWriteBpsDevice':[$rate,$rate]"},
    {"rate", "{'major':8,'minor':0,'rate':$unsigned}|{'major':9,'minor':0,'rate':$unsigned}"},
    {"unified", "|'memory.max':'max'|'pids.max':'max'|'memory.high':'1'|'cpu.max':'max'"},
    {"root", "/var/lib/docker/overlay2/layer/merged|/srv/rootfs|rootfs"},
    {"hostname", "|'hostname':'box',|'hostname':'',"},
    {"mounts", "|$mount|$mount,$mount|$mount,$mount,$mount"},
    {"mount", "{'destination':'$target','source':'$source','options':['rbind','$flag','$flag']}|"
              "{'destination':'$target','source':'$source','type':'bind','options':['$flag']}|"
              "{'destination':'$target','type':'tmpfs','options':['$flag','$flag']}|$odd_mount"},
    {"odd_mount", "{'destination':'/proc','type':'proc'}|{'destination':'/sys','type':'sysfs'}|"
                  "{'destination':'/sys/fs/cgroup','type':'cgroup','options':['rw']}|"
                  "{'destination':'$target','type':'overlay'}"},
    {"place", "/|/tmp|/app|/app/sub|/home|/home/app|/root|/etc|/usr/bin|/to-bin|/to-root|/var/tmp|"
              "/var|/app/../usr/src/app|/proc|/dev/shm"},
    {"target", "/app|/app/sub|/data|/tmp|/home|/dev/shm|/etc/hosts|/etc/hostname|/etc/resolv.conf|"
               "/var/run/secrets/kubernetes.io/serviceaccount|$place|$odd_target"},
    {"odd_target", "/proc/sys|/to-proc/sys|/sys/kernel|/dev/null|/dev|/dev/disk|/etc/passwd"},
    {"source", "/srv/data|/srv/repo|/srv/live|/srv/file|/srv/link-to-data|/tmp|/etc/localtime|"
               "/var/lib/docker/volumes/v/_data|/var/lib/docker/containers/" FAKE_ID "/hosts|"
               "/var/lib/kubelet/pods/uid/volumes/v|$odd_source"},
    {"odd_source", "/|/etc|/etc/shadow|/usr|/dev/shm|/dev/sda|/var/run/docker.sock|/root|/srv|"
                   "/srv/link-to-etc|/srv/data/../../etc|/home/user/.ssh|/var/lib|/proc/1|../.."},
    {"flag", "ro|rro|rw|rrw|suid|rsuid|dev|rdev|noexec|exec|rshared|slave|size=1g|mpol=local"},
    {"propagation", "|rprivate|shared|rslave"},
    {"path", "|||,'path':'/proc/1/ns/any'|,'path':'/proc/218/ns/net'"},
    {"ns_pid", "|{'type':'pid'$path},"},
    {"ns_net", "|{'type':'network'$path},|{'type':'network','path':'/proc/218/ns/net'},"},
    {"ns_ipc", "|{'type':'ipc'$path},"},
    {"ns_uts", "|{'type':'uts'$path},"},
    {"ns_cgroup", "|{'type':'cgroup'$path},"},
    {"ns_time", "|{'type':'time'$path},"},
    {"range", "{'containerID':0,'hostID':$host_id,'size':65536}"},
    {"host_id", "100000|100000|100000|0|4294901762"},
    {"hooks", "||||||'$stage':[{'path':'$hook','args':['libnetwork-setkey'],'env':['A=1']}]"},
    {"stage", "prestart|prestart|prestart|poststop|startContainer"},
    {"hook", "/proc/472/exe|/proc/472/exe|/bin/sh"},
    {"sysctl", "|'kernel.core_pattern':'x'|'net.core.somaxconn':'9'|"
               "'net.ipv4.tcp_keepalive_/../../../kernel/x':'1'"},
    {"device", "|{'path':'/dev/sda','type':'b','major':8}"},
    {"masked", "|'/proc/kcore'|'/secret'"},
    {"seccomp", "|,'seccomp':{'defaultAction':'SCMP_ACT_ALLOW'}"},
};

static bool with_user_namespace;

static const char *choices_for(const char *name)
{
    /* These two must agree, or the config is not valid. */
    if (text_equal(name, "maps"))
        return with_user_namespace ? "'uidMappings':[$range],'gidMappings':[$range]," : "";
    if (text_equal(name, "ns_user"))
        return with_user_namespace ? ",{'type':'user'$path}" : "";
    const char *choices = pairs_get((pairs){(struct pair *)grammar, COUNT_OF(grammar)}, name);
    assert_non_null(choices);
    return choices;
}

static void expand(const char *choices, struct buffer *out)
{
    size_t count = 1;
    for (const char *at = choices; *at; at++)
        count += *at == '|';
    for (size_t skip = below(count); skip; skip--)
        choices = strchr(choices, '|') + 1;
    while (*choices && *choices != '|') {
        size_t size = strcspn(choices, "$|");
        buffer_add(out, choices, size);
        choices += size;
        if (*choices == '$') {
            size = strspn(++choices, "abcdefghijklmnopqrstuvwxyz_");
            expand(choices_for(arena_copy(choices, size)), out);
            choices += size;
        }
    }
}

static const char *generate(const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    expand(choices_for(name), &text);
    return arena_text(text.data);
}

static void assert_no_fault(const char *fault, const char *input)
{
    if (fault)
        fprintf(stderr, "input: %s\n", requoted(input));
    assert_string_equal(fault ? fault : "none", "none");
}

/* Hands each generated config that hardening accepts to `check`, which returns a fault or NULL. */
static void for_generated_configs(unsigned short seed, const char *(*check)(struct plan *))
{
    const struct policy *policies[] = {
        policy_with("{}"),
        policy_with(TIGHT_POLICY),
        policy_with("{'user':{'uid':1000},'network':{'allow':['example.org:443']},"
                    "'environment':{'drop_credentials':true},'mounts':{'scratch_exec':false}}"),
    };
    size_t accepted = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct arena_mark mark = arena_mark();
        memcpy(random_state, (unsigned short[]){seed, seed, round}, sizeof random_state);
        with_user_namespace = below(6) == 0;
        const char *config = generate("config");
        const char *bundle = below(2) ? FAKE_DOCKER_BUNDLE(FAKE_ID) : "/srv/bundle";
        struct spec spec;
        struct plan plan;
        if (spec_read(parsed(config), &spec) == 0 &&
            fake_harden(FAKE_ID, bundle, &spec, policies[round % COUNT_OF(policies)], &plan) == 0) {
            accepted++;
            assert_no_fault(check(&plan), config);
        }
        arena_release(mark);
    }
    /* The properties would be empty if nearly all were refused, and weak if none were. */
    assert_in_range(accepted, ROUNDS / 3, ROUNDS * 9 / 10);
}

static const char *check_guarantees(struct plan *plan)
{
    return plan_fault(plan);
}

TEST(any_config_gets_the_guarantees_and_ceilings)
{
    for_generated_configs(1, check_guarantees);
}

static const char *check_exec(struct plan *plan)
{
    const char *text = generate("process");
    struct process asked = {0};
    struct launch_process run;
    assert_ok(process_parse(requoted(text), strlen(text), &asked));
    if (harden_exec(plan, &asked, 0, 1, &run) < 0)
        assert_holds(error_text(), "does not map the id");
    else
        assert_no_fault(process_fault(plan, &run), text);
    return NULL;
}

TEST(any_exec_gets_them_too)
{
    for_generated_configs(2, check_exec);
}

static const char *check_updates(struct plan *plan)
{
    for (int update = 0; update < 4; update++) {
        const char *text = generate("resources");
        struct resources resources = {0};
        struct verdict verdict = {0};
        assert_ok(resources_read(parsed(text), &resources));
        assert_ok(harden_update(plan, &resources, plan->main.limits, &verdict));
        assert_no_fault(resources_fault(plan->request.policy, &resources, true), text);
    }
    return process_fault(plan, &plan->main);
}

TEST(no_series_of_updates_passes_a_ceiling)
{
    for_generated_configs(3, check_updates);
}

#define FACT(...) strings_add(facts, arena_format(__VA_ARGS__))
#define WIDE(number) ((unsigned long long)(number))

static void describe_mount(const struct mount *mount, size_t index, strings *facts)
{
    /* Owners are lent only to a caller that asked for root, which a second request does not. */
    bool idmap = mount->kind == MOUNT_BIND && mount->idmap;
    FACT("mount %zu: kind %d, %s on %s, flags %llx %llx, idmap %d, holds %s", index, mount->kind,
         mount->source ? mount->source : "", mount->destination, WIDE(mount->flags.set),
         WIDE(mount->tree_flags.set), idmap, mount->data ? mount->data : "");
    /* Of two options with one name, the last counts. */
    EACH(option, mount->options) {
        const char *name = arena_copy(*option, strcspn(*option, "="));
        const char *value = env_get(mount->options, name);
        FACT("mount %zu: %s=%s", index, name, value ? value : "");
    }
}

static void describe_process(const struct launch_process *run, strings *facts)
{
    const struct process *process = &run->process;
    FACT("%s in %s as %u:%u, oom %lld", strings_join(process->args, " "), process->cwd,
         run->host_uid, run->host_gid, (long long)process->oom_score_adj.value);
    EACH(group, process->user.groups)
        FACT("group %u", *group);
    EACH(entry, process->env)
        FACT("env %s", *entry);
    EACH(limit, process->rlimits)
        FACT("rlimit %d %llu %llu", limit->resource, WIDE(limit->soft), WIDE(limit->hard));
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        FACT("limit %s %llu", limit_types[limit].name, WIDE(run->limits[limit]));
}

/* The sandbox that a plan makes, as a set of lines. */
static strings describe(const struct plan *plan)
{
    const struct spec *spec = &plan->spec;
    const struct resources *given = &spec->resources;
    strings *facts = NEW(strings);
    describe_process(&plan->main, facts);
    FACT("root %s, hostname %s, pod network %d, proxy %d, %zu devices, %zu hooks, profile %d",
         spec->root.path, spec->hostname ? spec->hostname : "", !!plan->pod_network,
         plan->egress.wanted, spec->devices.count, spec->hooks[HOOK_PRESTART].count,
         plan->syscalls.caller.set);
    FACT("memory %llu %llu %llu, cpu %llu/%llu, pids %llu", WIDE(given->memory.limit),
         WIDE(given->memory.swap), WIDE(given->memory.reservation), WIDE(given->cpu.quota),
         WIDE(given->cpu.period), WIDE(given->pids));
    EACH(disk, given->disk.read_bps)
        FACT("read rate %llu", WIDE(disk->rate));
    EACH(disk, given->disk.write_bps)
        FACT("write rate %llu", WIDE(disk->rate));
    for (enum namespace_kind kind = 0; kind < NS_COUNT; kind++)
        if (spec->namespaces[kind].wanted)
            FACT("namespace %d %s", kind, spec->namespaces[kind].path ?: "");
    EACH(mount, spec->mounts)
        describe_mount(mount, (size_t)(mount - spec->mounts.items), facts);
    EACH(sysctl, spec->sysctls)
        FACT("sysctl %s=%s", sysctl->key, sysctl->value);
    EACH(path, spec->masked_paths)
        FACT("masked %s", *path);
    EACH(path, spec->readonly_paths)
        FACT("read-only %s", *path);
    EACH(path, plan->disk_places)
        FACT("on disk %s", *path);
    FACT("%zu swept, %zu claimed", plan->swept.count, plan->claims.count);
    return *facts;
}

static const char *first_missing(strings facts, strings from, const char *label)
{
    EACH(fact, facts)
        if (!strings_contain(from, *fact))
            return arena_format("%s: %s", label, *fact);
    return NULL;
}

/* Views of the kernel, scratch places, pins and generated files are hardening's own. */
static bool is_callers(const struct plan *plan, const struct mount *mount)
{
    const struct mount *last_view = plan->spec.mounts.items;
    while (!text_equal(last_view->destination, "/dev/mqueue"))
        last_view++;
    return mount > last_view && !mount->optional && mount->kind != MOUNT_SELF &&
           !path_within(mount->destination, "/sys");
}

/*
 * The outcome goes back in as a request, without the mounts that hardening added. A writable root
 * is the request for some of those, the scratch places on disk, so it is asked for again.
 */
static const char *check_twice(struct plan *once)
{
    struct spec again = once->spec;
    again.process = once->main.process;
    again.root.readonly = once->request.spec->root.readonly;
    again.mounts = (mount_list){0};
    EACH(mount, once->spec.mounts)
        if (is_callers(once, mount))
            *LIST_ADD(&again.mounts) = *mount;

    struct plan twice;
    if (fake_harden(FAKE_ID, once->request.bundle, &again, once->request.policy, &twice) < 0)
        return error_text();
    strings before = describe(once);
    strings after = describe(&twice);
    const char *lost = first_missing(before, after, "lost");
    const char *gained = first_missing(after, before, "gained");
    return lost || gained ? arena_format("%s; %s", lost ?: "", gained ?: "") : NULL;
}

TEST(hardening_twice_changes_nothing)
{
    for_generated_configs(4, check_twice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_config_gets_the_guarantees_and_ceilings),
        cmocka_unit_test(any_exec_gets_them_too),
        cmocka_unit_test(no_series_of_updates_passes_a_ceiling),
        cmocka_unit_test(hardening_twice_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

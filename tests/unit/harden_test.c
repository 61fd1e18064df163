/* What the default policy makes of the configs that engines send, and of each thing they may ask.
 */
#include "config_support.h"

#include "decide/harden/mount_index.h"
#include "decide/harden/steps.h"
#include "guarantees.h"
#include "lib/spec/readers.h"

#define DOCKER_DATA "/var/lib/docker"

/* A test loads a config, edits `asked` and `policy`, and hardens. */
static struct spec asked;
static const struct policy *policy;
static struct plan plan;

static void load(const char *name)
{
    assert_ok(spec_read(captured(name), &asked));
    policy = policy_with("{}");
}

static int try_harden(void)
{
    const char *id = path_name(strrchr(asked.cgroups_path, ':') ?: asked.cgroups_path);
    id += *id == ':';
    bool docker = path_within(asked.root.path, DOCKER_DATA);
    const char *bundle = path_from(docker ? "/run/containerd/moby" : "/run/containerd/k8s.io", id);
    return fake_harden(id, bundle, &asked, policy, &plan);
}

static void harden_soundly(void)
{
    assert_ok(try_harden());
    assert_string_equal(plan_fault(&plan) ?: "none", "none");
}

static void ask_mount(const char *text)
{
    assert_ok(mount_read(parsed(text), LIST_ADD(&asked.mounts)));
}

static void ask_bind(const char *source, const char *destination, const char *option)
{
    ask_mount(arena_format("{'source':'%s','destination':'%s','options':['rbind','%s']}", source,
                           destination, option));
}

static const struct mount *mount_on(const char *destination)
{
    const struct mount *found = NULL;
    EACH(mount, plan.spec.mounts)
        if (text_equal(mount->destination, destination))
            found = mount;
    return found;
}

static bool is_readonly(const char *path)
{
    return mount_is_readonly(mount_covering(&plan, path));
}

static const char *sandbox_limits(void)
{
    static const enum limit shown[] = {LIMIT_MEMORY, LIMIT_CPUS, LIMIT_PIDS};
    strings limits = {0};
    harden_soundly();
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        strings_add(&limits, limit_types[shown[i]].format(plan.main.limits[shown[i]]));
    return strings_join(limits, " ");
}

static const char *change_in(const struct verdict *verdict, const char *field)
{
    EACH(change, verdict->changes)
        if (text_equal(change->field, field))
            return arena_format("%s -> %s", change->from, change->to);
    return "unchanged";
}
#define assert_change(field, text) assert_string_equal(change_in(&plan.main.verdict, field), text)

TEST(every_captured_config_gets_the_guarantees)
{
    strings names = STRINGS("docker20-cgroupfs", "docker20-hardened-flags", "docker26-systemd",
                            "kubernetes-app", "kubernetes-pause");
    EACH(name, names) {
        load(*name);
        harden_soundly();
        assert_int_equal(plan.caller.engine, **name == 'd' ? ENGINE_DOCKER : ENGINE_KUBERNETES);
        assert_strings(plan.main.process.args, strings_join(asked.process.args, " "));
        assert_string_equal(plan.spec.cgroups_path, asked.cgroups_path);
    }
}

TEST(unconfined_changes_nothing)
{
    load("docker20-cgroupfs");
    policy = policy_with("{'harden':false}");
    assert_ok(try_harden());
    assert_int_equal(plan.main.verdict.changes.count, 0);
    assert_int_equal(plan.main.process.user.uid, 0);
    assert_int_equal(plan.spec.mounts.count, asked.mounts.count);
    assert_false(plan.sealed || plan.spec.root.readonly || plan.syscalls.allowlist.set);
    /* The control for every other test: the checks do notice an unhardened plan. */
    assert_non_null(isolation_fault(&plan));
    assert_non_null(process_fault(&plan, &plan.main));
    assert_non_null(resources_fault(policy, &plan.spec.resources, false));
    assert_non_null(mount_fault(mount_on("/etc/hosts")));
}

TEST(any_network_becomes_loopback)
{
    const struct {
        struct namespace network;
        const char *change;
    } cases[] = {
        {{true, NULL}, "wired by the engine -> loopback only"},
        {{false, NULL}, "the host's -> loopback only"},
        {{true, "/proc/7/ns/net"}, "/proc/7/ns/net -> loopback only"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load("docker20-cgroupfs");
        asked.namespaces[NS_NETWORK] = cases[i].network;
        harden_soundly();
        assert_change("linux.namespaces.network", cases[i].change);
        assert_null(plan.pod_network);
    }
}

TEST(only_a_pods_own_namespaces_are_joined)
{
    load("kubernetes-app");
    asked.namespaces[NS_PID].path = "/proc/218/ns/pid";
    harden_soundly();
    assert_string_equal(plan.pod_network, "/pod/net");
    assert_string_equal(plan.spec.namespaces[NS_IPC].path, "/pod/ipc");
    assert_string_equal(plan.spec.namespaces[NS_UTS].path, "/pod/uts");
    assert_change("linux.namespaces.pid", "/proc/218/ns/pid -> private");
    assert_int_equal(mount_on("/dev/shm")->kind, MOUNT_BIND);

    asked.namespaces[NS_NETWORK].path = "/proc/1/ns/net";
    harden_soundly();
    assert_null(plan.pod_network);
    assert_change("linux.namespaces.ipc", "/proc/218/ns/ipc -> private");

    asked.namespaces[NS_USER] = (struct namespace){true, "/proc/218/ns/user"};
    assert_fails(try_harden(), "refused: joining the user namespace");
}

TEST(dockers_users_cannot_pose_as_a_pod)
{
    load("kubernetes-app");
    struct spec pod = asked;
    load("docker20-cgroupfs");
    asked.annotations = pod.annotations;
    memcpy(asked.namespaces, pod.namespaces, sizeof asked.namespaces);
    harden_soundly();
    assert_null(plan.pod_network);
    assert_null(plan.spec.namespaces[NS_IPC].path);
    ask_bind(FAKE_POD_DATA "/volumes/secret", "/secret", "ro");
    assert_fails(try_harden(), "lies under /var/lib/kubelet");
}

TEST(root_is_replaced_and_other_ids_are_kept)
{
    load("docker20-cgroupfs");
    harden_soundly();
    assert_change("process.user", "0:0 -> 65534:65534");
    policy = policy_with("{'user':{'uid':7,'gid':8}}");
    harden_soundly();
    assert_change("process.user", "0:0 -> 7:8");
    asked.process.user.uid = 1000;
    harden_soundly();
    assert_change("process.user", "1000:0 -> 1000:8");

    asked.process.user.gid = 1000;
    *LIST_ADD(&asked.process.user.groups) = 44;
    harden_soundly();
    assert_change("process.user", "unchanged");
    assert_change("process.user.additionalGids", "0 -> left out");
    assert_int_equal(plan.main.process.user.groups.count, 2);
    assert_int_equal(plan.main.process.user.groups.items[1], 44);
}

TEST(privileged_gives_nothing_and_the_label_stays)
{
    load("docker26-systemd");
    asked.masked_paths = asked.readonly_paths = (strings){0};
    memset(asked.namespaces, 0, sizeof asked.namespaces);
    asked.root_propagation = MS_SHARED;
    *LIST_ADD(&asked.devices) = (struct device){"/dev/sda", S_IFBLK, 8, 0, 0, 0};
    *LIST_ADD(&asked.resources.devices) = (struct device_rule){.allow = true};
    *LIST_ADD(&asked.sysctls) = (struct pair){"kernel.core_pattern", "core"};
    ask_mount("{'destination':'/sys','type':'sysfs','options':['rw']}");
    ask_bind("/dev/shm", "/dev/shm", "rw");
    ask_bind("/dev/mqueue", "/dev/mqueue", "rw");
    harden_soundly();
    assert_change("process.capabilities", "14 -> none");
    assert_change("process.noNewPrivileges", "false -> true");
    assert_change("linux.devices", "/dev/sda -> none");
    assert_change("linux.namespaces.pid", "the host's -> private");
    assert_change("linux.sysctl.kernel.core_pattern", "core -> left out");
    assert_change("mounts[/sys]", "writable -> read-only");
    assert_change("mounts[/dev/shm]", "/dev/shm -> private");
    assert_change("mounts[/dev/mqueue]", "/dev/mqueue -> private");
    assert_string_equal(mount_on("/dev/shm")->type, "tmpfs");
    assert_strings(mount_on("/proc")->options, "hidepid=invisible");
    assert_non_null(pairs_get(plan.spec.sysctls, "net.ipv4.ping_group_range"));
    assert_string_equal(plan.main.process.apparmor_profile, "docker-default");
}

TEST(a_writable_root_keeps_only_scratch_places)
{
    load("docker20-cgroupfs");
    asked.process.cwd = "/usr/src/app";
    harden_soundly();
    assert_change("root.readonly", "false -> true");
    assert_strings(plan.claims, "/root /run /sandbox /tmp /usr/src/app /var/tmp /workspace");
    EACH(place, plan.claims)
        assert_int_equal(mount_on(*place)->kind, MOUNT_SELF);
    strings generated = STRINGS("/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/passwd");
    EACH(path, generated)
        assert_int_equal(mount_on(*path)->kind, MOUNT_TEXT);
    assert_holds(mount_on("/etc/passwd")->data, "nobody:x:65534:65534:nobody:/root:");
    assert_string_equal(env_get(plan.main.process.env, "HOME"), "/root");

    strings system = STRINGS("/", "/etc", "/to-bin", "/to-root", "/tmp/../usr");
    EACH(folder, system) {
        asked.process.cwd = *folder;
        harden_soundly();
        assert_strings(plan.claims, "/root /run /sandbox /tmp /var/tmp /workspace");
    }
}

TEST(an_open_top_pins_all_but_new_names_and_scratch_places)
{
    load("docker20-cgroupfs");
    policy = policy_with("{'mounts':{'scratch':['/', '/usr/lib/x']}}");
    assert_int_equal(try_harden(), 0);
    assert_false(plan.spec.root.readonly);
    strings pinned = STRINGS("/usr", "/data", "/lib");
    EACH(path, pinned)
        assert_true(mount_on(*path)->flags.set & MOUNT_ATTR_RDONLY);
    assert_false(mount_on("/tmp")->flags.set & MOUNT_ATTR_RDONLY);
    assert_null(mount_on("/made"));
    assert_null(mount_on("/usr/lib/x"));

    asked.root.readonly = true;
    harden_soundly();
}

TEST(a_host_uid_is_the_sandboxes_own_until_the_kernel_cannot_map_it)
{
    load("docker20-cgroupfs");
    uint32_t uids[] = {0, 1000, 1000650000};
    for (size_t i = 0; i < COUNT_OF(uids); i++) {
        asked.process.user.uid = uids[i];
        harden_soundly();
        assert_in_range(plan.main.host_uid, 0x70000000, 0x7fefffff);
        assert_int_not_equal(plan.main.host_uid, plan.spec.own_uids.owner);
        const struct plan *shared;
        assert_int_equal(harden_share_host_uids(harden(&plan.request, &shared), "why"), 0);
        assert_int_equal(shared->main.host_uid, uids[i] ? uids[i] : 65534);
    }
}

TEST(a_read_only_root_gets_tmpfs)
{
    load("docker20-hardened-flags");
    asked.process.cwd = "/app";
    harden_soundly();
    assert_int_equal(plan.claims.count, 0);
    assert_null(mount_on("/app"));
    assert_strings(mount_on("/var/tmp")->options, "mode=1777 size=2147483648");
    assert_string_equal(env_get(mount_on("/tmp")->options, "size"), "64m");
    assert_change("mounts[/tmp]", "noexec -> exec");
    policy = policy_with("{'mounts':{'scratch_exec':false}}");
    harden_soundly();
    assert_true(mount_on("/tmp")->flags.set & mount_on("/var/tmp")->flags.set & MOUNT_ATTR_NOEXEC);
}

TEST(the_allowlist_joins_the_callers_profile)
{
    load("docker20-cgroupfs");
    harden_soundly();
    assert_int_equal(plan.syscalls.caller.rules.count, asked.seccomp.rules.count);
    assert_change("linux.seccomp", "the caller's profile -> the allowlist, intersected with it");
    load("kubernetes-app");
    harden_soundly();
    assert_change("linux.seccomp", "none -> the allowlist");
}

TEST(dangerous_sources_are_refused_by_name)
{
    static const struct pair cases[] = {
        {"/var/run/docker.sock", "is a socket"},
        {"/srv/fifo", "is a FIFO"},
        {"/dev/sda", "is a device"},
        {"/", "holds /etc"},
        {"/etc", "is /etc"},
        {"/etc/shadow", "lies under /etc"},
        {"/srv/link-to-etc", "is /etc"},
        {"/srv/bound-etc", "is /etc"},
        {"/srv/above-proc", "is /proc"},
        {"/mnt/procfs", "the kernel's own filesystems"},
        {"/proc/1", "lies under /proc"},
        {"/sys/fs", "lies under /sys"},
        {"/dev/disk", "lies under /dev"},
        {"/run/user", "lies under /run"},
        {"/boot", "is /boot"},
        {"/var/spool/cron", "lies under /var/spool"},
        {"/root", "is /root"},
        {"/home/user/.ssh/config", "the key folder .ssh"},
        {"/srv", "holds " FAKE_STATE},
        {"/var/log", "holds /var/log/agentsbx"},
        {"/var/lib", "holds " DOCKER_DATA},
        {DOCKER_DATA "/containers/other/hosts", "lies under " DOCKER_DATA},
        {DOCKER_DATA "/volumes/bound-etc/_data", "is /etc"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load("docker20-cgroupfs");
        policy = policy_with("{'audit':{'dir':'/var/log/agentsbx'}}");
        ask_bind(cases[i].key, "/mnt", "ro");
        assert_fails(try_harden(), cases[i].value);
        assert_holds(error_text(), arena_format("refused: the mount of %s on /mnt", cases[i].key));
        assert_holds(error_text(), "mounts.allow");

        /* What the refusal asks for does lift it. */
        policy =
            policy_with(arena_format("{'mounts':{'allow':['%s']}}", plan.main.verdict.needs.value));
        assert_ok(try_harden());
    }
}

TEST(some_sources_pass_only_read_only)
{
    strings sources = STRINGS("/usr/share", "/etc/localtime", "/etc/ssl/certs", "/opt/agentsbx");
    EACH(source, sources) {
        load("docker20-cgroupfs");
        ask_bind(*source, "/mnt", "ro");
        harden_soundly();
        assert_true(mount_on("/mnt")->tree_flags.set & MOUNT_ATTR_RDONLY);
        ask_bind(*source, "/mnt", "rw");
        assert_fails(try_harden(), "refused");
    }
}

TEST(mounts_cannot_cover_the_sandbox_itself)
{
    strings places = STRINGS("/", "/proc/sys", "/to-proc/sys", "/sys/kernel", "/dev/null");
    EACH(place, places) {
        load("docker20-cgroupfs");
        ask_bind("/srv/data", *place, "rw");
        assert_fails(try_harden(), "would cover part of the sandbox itself");
    }
    load("docker20-cgroupfs");
    ask_mount("{'destination':'/mnt','type':'proc'}");
    assert_fails(try_harden(), "only bind and tmpfs");
}

TEST(shared_folders_are_guarded)
{
    load("docker20-cgroupfs");
    ask_bind("/srv/repo", "/repo", "rshared");
    ask_bind("/srv/live", "/live", "ro");
    ask_bind(DOCKER_DATA "/volumes/cache/_data", "/cache", "suid");
    harden_soundly();
    assert_change("mounts[/repo]", "propagating -> nosuid,nodev,rprivate");
    assert_true(mount_on("/repo")->idmap);
    assert_false(mount_on("/repo/.git")->tree_flags.set & MOUNT_ATTR_RDONLY);
    assert_true(mount_on("/repo/.git/hooks")->tree_flags.set & MOUNT_ATTR_RDONLY);
    assert_true(mount_on("/repo/.git/config")->tree_flags.set & MOUNT_ATTR_RDONLY);
    assert_true(strings_contain(plan.spec.masked_paths, "/live/run/agent.sock"));
    assert_int_equal(plan.swept.count, 1);
    assert_true(strings_contain(plan.disk_places, "/cache"));

    asked.process.user.uid = 2000;
    harden_soundly();
    assert_false(mount_on("/repo")->idmap);
}

TEST(a_service_account_token_is_left_out)
{
    load("kubernetes-app");
    const char *projected = FAKE_POD_DATA "/volumes/kubernetes.io~projected";
    ask_bind(path_from(projected, "api-access"), "/var/run/secrets/kubernetes.io/serviceaccount",
             "ro");
    ask_bind(path_from(projected, "api-access"), "/elsewhere", "ro");
    ask_bind(path_from(projected, "settings"), "/settings", "ro");
    harden_soundly();
    assert_null(mount_on("/run/secrets/kubernetes.io/serviceaccount"));
    assert_change("mounts[/elsewhere]", "a service-account token -> left out");
    assert_non_null(mount_on("/settings"));
    assert_non_null(mount_on("/scratch"));
}

TEST(only_the_networking_hook_and_listed_ones_run)
{
    load("docker20-cgroupfs");
    harden_soundly();
    assert_int_equal(plan.spec.hooks[HOOK_PRESTART].count, 1);

    struct hook *hook = asked.hooks[HOOK_PRESTART].items;
    hook->path = "/opt/hook";
    hook->env = STRINGS("A=1");
    assert_fails(try_harden(), "list it in the policy's hooks.allow");
    policy = policy_with("{'hooks':{'allow':['/opt/hook']}}");
    assert_ok(try_harden());
    assert_int_equal(plan.spec.hooks[HOOK_PRESTART].items->env.count, 0);
    asked.hooks[HOOK_START_CONTAINER] = asked.hooks[HOOK_PRESTART];
    assert_fails(try_harden(), "the startContainer hook");
}

TEST(no_limits_become_the_defaults)
{
    load("docker20-cgroupfs");
    harden_soundly();
    strings limits = {0};
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        strings_add(&limits, limit_types[i].format(plan.main.limits[i]));
    assert_strings(limits, "15m 1G 2 512 256M 2G unlimited unlimited 65536 unlimited");
    assert_int_equal(plan.spec.resources.memory.swap, 1 << 30);
    assert_int_equal(plan.spec.resources.cpu.quota, 200000);
    assert_string_equal(env_get(plan.main.process.env, "OMP_NUM_THREADS"), "2");

    load("docker26-systemd");
    harden_soundly();
    assert_change("linux.resources.memory.swap", "allowed -> none");
    assert_int_equal(plan.spec.resources.memory.swap, 64 << 20);
}

TEST(callers_choose_limits_up_to_the_ceiling)
{
    load("docker20-hardened-flags");
    strings_extend(&asked.process.env,
                   STRINGS("AGENTSBX_TIMEOUT=48h", "AGENTSBX_OUTPUT=1G", "AGENTSBX_DISK=1G",
                           "AGENTSBX_PIDS=1000", "AGENTSBX_MEMORY=64M"));
    *LIST_ADD(&asked.annotations) = (struct pair){"agentsbx.disk", "5M"};
    harden_soundly();
    assert_change("limits.timeout", "48h -> 24h");
    assert_change("limits.output", "1G -> 256M");
    assert_int_equal(plan.main.limits[LIMIT_DISK], 5 << 20); /* the annotation comes first */
    assert_int_equal(plan.spec.resources.pids, 64);          /* the lower of flag and variable */
    assert_int_equal(plan.spec.resources.memory.limit, 64 << 20);
    assert_int_equal(plan.spec.resources.cpu.quota, 50000);

    strings_add(&asked.process.env, "AGENTSBX_TIMEOUT=soon");
    assert_fails(try_harden(), "AGENTSBX_TIMEOUT");
}

TEST(a_sub_path_is_judged_as_the_folder_it_shows)
{
    load("kubernetes-app");
    ask_bind(FAKE_SUB_PATHS "/own", "/own", "rw");
    ask_bind(FAKE_SUB_PATHS "/disk", "/disk", "rw");
    harden_soundly();
    assert_int_equal(plan.swept.count, 0);

    ask_bind(FAKE_SUB_PATHS "/repo", "/repo", "rw");
    ask_bind(FAKE_SUB_PATHS "/live", "/live", "ro");
    harden_soundly();
    assert_int_equal(plan.swept.count, 1);
    assert_true(strings_contain(plan.spec.masked_paths, "/live/run/agent.sock"));

    ask_bind(FAKE_SUB_PATHS "/home", "/mnt", "ro");
    harden_soundly();
    assert_change("mounts[/mnt/.ssh]", "may hold keys -> hidden");

    load("kubernetes-app");
    ask_bind(FAKE_SUB_PATHS "/foreign", "/mnt", "ro");
    assert_fails(try_harden(), "lies under /var/lib/kubelet");
}

TEST(an_image_cannot_move_a_mount_off_a_share)
{
    load("docker20-cgroupfs");
    ask_bind("/srv/data/keep", "/to-real/keep", "ro");
    harden_soundly();
    assert_non_null(mount_on("/away")); /* with no share above it, the image's link counts */

    load("docker20-cgroupfs");
    ask_bind("/srv/data", "/to-real", "rw");
    ask_bind("/srv/data/keep", "/to-real/keep", "ro");
    asked.process.cwd = "/to-real/keep";
    harden_soundly();
    assert_null(mount_on("/away"));
    assert_false(is_readonly("/real"));
    assert_true(is_readonly("/real/keep"));
}

TEST(a_private_folder_is_known_where_it_is_bound_from)
{
    static const struct pair cases[] = {
        {"/var/log/agentsbx", "holds /mnt/disk/log/agentsbx"},
        {"/var/log/missing/yet", "holds /mnt/disk/log/missing/yet"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load("docker20-cgroupfs");
        policy = policy_with(arena_format("{'audit':{'dir':'%s'}}", cases[i].key));
        ask_bind("/mnt/disk/log/other", "/other", "rw");
        harden_soundly();
        ask_bind("/mnt/disk", "/mnt", "ro");
        assert_fails(try_harden(), cases[i].value);
    }
    load("docker20-cgroupfs");
    ask_bind("/mnt/big/docker/containers", "/mnt", "ro");
    assert_fails(try_harden(), "lies under /mnt/big/docker");
}

TEST(a_volume_whose_files_are_elsewhere_needs_listing)
{
    load("docker20-cgroupfs");
    ask_bind(DOCKER_DATA "/volumes/plain/_data", "/plain", "ro");
    harden_soundly();
    ask_bind(DOCKER_DATA "/volumes/overlaid/_data", "/mnt", "ro");
    assert_fails(try_harden(), "is a volume on an overlay, FUSE or network filesystem");
    policy =
        policy_with(arena_format("{'mounts':{'allow':['%s']}}", plan.main.verdict.needs.value));
    assert_ok(try_harden());
}

TEST(only_the_engines_data_holds_volumes)
{
    load("docker20-cgroupfs");
    ask_bind(DOCKER_DATA "/volumes/keys/_data", "/volume", "rw");
    harden_soundly();
    assert_int_equal(plan.swept.count, 0);
    ask_bind("/srv/data/volumes/plain/_data", "/plain", "rw");
    harden_soundly();
    assert_int_equal(plan.swept.count, 1);
    ask_bind("/srv/data/volumes/keys/_data", "/mnt", "rw");
    harden_soundly();
    assert_change("mounts[/volume/.ssh]", "unchanged");
    assert_change("mounts[/mnt/.ssh]", "may hold keys -> hidden");
}

TEST(a_pod_cannot_add_the_other_engines_annotations)
{
    load("kubernetes-app");
    harden_soundly();
    const struct pair crio = {"io.kubernetes.cri-o.SandboxID", FAKE_POD};
    *LIST_ADD(&asked.annotations) = crio;
    assert_fails(try_harden(), "both containerd's and CRI-O's Pod annotations");

    asked.annotations = (pairs){0};
    *LIST_ADD(&asked.annotations) = crio;
    *LIST_ADD(&asked.annotations) =
        (struct pair){"io.kubernetes.pod.uid", path_name(FAKE_POD_DATA)};
    harden_soundly();
    assert_int_equal(plan.caller.engine, ENGINE_KUBERNETES);
}

TEST(a_variable_raises_a_limit_only_under_a_ceiling)
{
    load("docker20-cgroupfs");
    strings_extend(&asked.process.env,
                   STRINGS("AGENTSBX_MEMORY=4G", "AGENTSBX_CPUS=8", "AGENTSBX_PIDS=4000"));
    assert_string_equal(sandbox_limits(), "1G 2 512");
    policy = policy_with("{'limits':{'memory':{'max':'8G'},'cpus':{'max':4},'pids':{'max':5000}}}");
    assert_string_equal(sandbox_limits(), "4G 4 4000");

    /* No image can set a flag or an annotation. */
    policy = policy_with("{}");
    asked.resources.pids = 2000;
    *LIST_ADD(&asked.annotations) = (struct pair){"agentsbx.memory", "3G"};
    assert_string_equal(sandbox_limits(), "3G 2 2000");

    load("docker20-cgroupfs");
    strings_extend(&asked.process.env,
                   STRINGS("AGENTSBX_MEMORY=64M", "AGENTSBX_CPUS=1", "AGENTSBX_PIDS=40"));
    assert_string_equal(sandbox_limits(), "64M 1 40");
}

TEST(a_second_mount_does_not_lift_the_protection)
{
    load("docker20-cgroupfs");
    ask_bind("/srv/repo", "/repo", "rw");
    ask_bind("/srv/repo/.git", "/repo/.git", "rw");
    ask_bind("/srv/repo/.git", "/git", "rw");
    ask_bind("/srv/repo/.git/hooks", "/hooks", "rw");
    ask_bind("/srv/repo/.git/hooks/inner", "/inner", "rw");
    strings guarded =
        STRINGS("/repo/.git/hooks", "/repo/.git/config", "/git/hooks", "/hooks", "/inner");
    harden_soundly();
    assert_false(is_readonly("/git/objects"));
    EACH(path, guarded)
        assert_true(is_readonly(*path));

    policy = policy_with("{'mounts':{'protect':null}}");
    harden_soundly();
    EACH(path, guarded)
        assert_false(is_readonly(*path));
}

TEST(a_root_that_is_a_host_folder_may_hold_no_keys)
{
    load("kubernetes-app");
    asked.root.path = "/home/other";
    harden_soundly();
    asked.root.path = "/home/user";
    assert_fails(try_harden(), "the root filesystem /home/user holds the key folder .ssh");
    asked.root.path = "/home/user/.ssh";
    assert_fails(try_harden(), "is in the key folder .ssh");
    asked.root.path = "/etc/inner";
    assert_fails(try_harden(), "lies under /etc");
}

TEST(only_a_running_dockerd_of_roots_is_the_networking_hook)
{
    load("docker20-cgroupfs");
    struct hook *hook = asked.hooks[HOOK_PRESTART].items;
    hook->path = "/proc/472/exe";
    harden_soundly();
    /* A file of that name, another user's process, and a program that its group can change. */
    strings others = STRINGS("/proc/472/root/opt/dockerd", "/proc/1000/exe", "/proc/2000/exe");
    EACH(path, others) {
        hook->path = *path;
        assert_fails(try_harden(), "list it in the policy's hooks.allow");
    }
}

TEST(what_the_policy_trusts_is_shared_only_read_only)
{
    static const struct pair cases[] = {
        {"{'hooks':{'allow':['/opt/tools/hook']}}", "holds the program /opt/tools/hook"},
        {"{'delegate':{'path':'/opt/tools/runsc'}}", "holds the program /opt/tools/runsc"},
        {"{'wasm':{'engine':['/opt/tools/engine']}}", "holds the program /opt/tools/engine"},
        {"{'mounts':{'allow':['/opt/tools/inner']}}", "which the policy trusts"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load("docker20-cgroupfs");
        ask_bind("/opt/tools", "/mnt", "rw");
        harden_soundly();
        policy = policy_with(cases[i].key);
        assert_fails(try_harden(), cases[i].value);

        struct mount shared = asked.mounts.items[asked.mounts.count - 1];
        shared.flags.set |= MOUNT_ATTR_RDONLY;
        assert_ok(judge_source(&plan, &shared, NEW(struct source)));
    }
}

TEST(the_index_of_mounts_agrees_with_a_scan)
{
    strings paths = STRINGS("/a/b", "/a", "/a-b", "/ab", "/a/b/c", "/a/b", "/\xc3\xa9", "/b/a",
                            "/a.b/c", "/a", "/", "/b", "/a/bc");
    plan = (struct plan){0};
    struct mount_index index = {.mounts = &plan.spec.mounts};
    EACH(added, paths) {
        EACH(path, paths) {
            strings near = STRINGS(*path, path_from(*path, "x"), arena_format("%sx", *path));
            EACH(sought, near)
                assert_ptr_equal(mount_index_covering(&index, *sought),
                                 mount_covering(&plan, *sought));
        }
        LIST_ADD(&plan.spec.mounts)->destination = *added;
    }
}

TEST(an_exec_passes_through_the_same_code)
{
    load("kubernetes-app");
    *LIST_ADD(&asked.annotations) = (struct pair){"agentsbx.output", "1M"};
    asked.process.apparmor_profile = "engine";
    harden_soundly();

    struct process process = {0};
    struct launch_process run;
    assert_ok(process_read(captured("kubernetes-exec-process"), &process));
    strings_add(&process.env, "AGENTSBX_TIMEOUT=100h");
    assert_ok(harden_exec(&plan, &process, 0, 1, &run));
    assert_string_equal(process_fault(&plan, &run) ?: "none", "none");
    assert_string_equal(change_in(&run.verdict, "process.user"), "0:0 -> 65534:65534");
    assert_string_equal(change_in(&run.verdict, "limits.timeout"), "100h -> 24h");
    assert_int_equal(run.limits[LIMIT_OUTPUT], 1 << 20);
    assert_string_equal(run.process.apparmor_profile, "engine");
    assert_true(run.process.terminal);
}

static struct resources updated(const char *text)
{
    struct resources resources = {0};
    assert_ok(resources_read(parsed(text), &resources));
    assert_ok(harden_update(&plan, &resources, plan.main.limits, NEW(struct verdict)));
    return resources;
}

TEST(an_update_stays_under_the_ceilings)
{
    load("docker20-hardened-flags");
    policy = policy_with(TIGHT_POLICY);
    harden_soundly();
    assert_int_equal(updated("{'cpu':{'period':1000}}").cpu.quota, 50000);
    assert_int_equal(updated("{'cpu':{'quota':900000}}").cpu.quota, 150000);
    assert_int_equal(updated("{'memory':{'limit':99000000000}}").memory.swap, 2LL << 30);
    assert_int_equal(updated("{'memory':{'limit':-1}}").memory.limit, 1 << 30);
    assert_int_equal(updated("{'memory':{'swap':-1}}").memory.swap, 0);
    assert_false(updated("{'memory':{'swappiness':100}}").memory.swappiness.set);
    assert_true(updated("{'memory':{'swappiness':0}}").memory.swappiness.set);
    assert_int_equal(updated("{'pids':{'limit':7}}").memory.limit, 0);
    assert_int_equal(plan.main.limits[LIMIT_PIDS], 7);
    assert_int_equal(updated("{'unified':{'pids.max':'max'}}").unified.count, 0);
    assert_int_equal(updated("{'devices':[{'allow':true}]}").devices.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_captured_config_gets_the_guarantees),
        cmocka_unit_test(unconfined_changes_nothing),
        cmocka_unit_test(any_network_becomes_loopback),
        cmocka_unit_test(only_a_pods_own_namespaces_are_joined),
        cmocka_unit_test(dockers_users_cannot_pose_as_a_pod),
        cmocka_unit_test(root_is_replaced_and_other_ids_are_kept),
        cmocka_unit_test(privileged_gives_nothing_and_the_label_stays),
        cmocka_unit_test(a_writable_root_keeps_only_scratch_places),
        cmocka_unit_test(a_read_only_root_gets_tmpfs),
        cmocka_unit_test(an_open_top_pins_all_but_new_names_and_scratch_places),
        cmocka_unit_test(a_host_uid_is_the_sandboxes_own_until_the_kernel_cannot_map_it),
        cmocka_unit_test(the_allowlist_joins_the_callers_profile),
        cmocka_unit_test(dangerous_sources_are_refused_by_name),
        cmocka_unit_test(some_sources_pass_only_read_only),
        cmocka_unit_test(mounts_cannot_cover_the_sandbox_itself),
        cmocka_unit_test(shared_folders_are_guarded),
        cmocka_unit_test(a_service_account_token_is_left_out),
        cmocka_unit_test(only_the_networking_hook_and_listed_ones_run),
        cmocka_unit_test(no_limits_become_the_defaults),
        cmocka_unit_test(callers_choose_limits_up_to_the_ceiling),
        cmocka_unit_test(a_sub_path_is_judged_as_the_folder_it_shows),
        cmocka_unit_test(an_image_cannot_move_a_mount_off_a_share),
        cmocka_unit_test(a_private_folder_is_known_where_it_is_bound_from),
        cmocka_unit_test(a_volume_whose_files_are_elsewhere_needs_listing),
        cmocka_unit_test(only_the_engines_data_holds_volumes),
        cmocka_unit_test(a_pod_cannot_add_the_other_engines_annotations),
        cmocka_unit_test(a_variable_raises_a_limit_only_under_a_ceiling),
        cmocka_unit_test(a_second_mount_does_not_lift_the_protection),
        cmocka_unit_test(a_root_that_is_a_host_folder_may_hold_no_keys),
        cmocka_unit_test(only_a_running_dockerd_of_roots_is_the_networking_hook),
        cmocka_unit_test(what_the_policy_trusts_is_shared_only_read_only),
        cmocka_unit_test(the_index_of_mounts_agrees_with_a_scan),
        cmocka_unit_test(an_exec_passes_through_the_same_code),
        cmocka_unit_test(an_update_stays_under_the_ceilings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

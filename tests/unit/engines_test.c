/* Which paths count as the engine's own, for each engine's real layout and for imitations of it. */
#include "config_support.h"

#include "decide/harden/steps.h"
#include "fake_host.h"

#define POD_UID "f27d151a-96cd-44e7-a679-6e3ac1fdb692"
#define TASKS "/io.containerd.runtime.v2.task/"
#define SANDBOX "/io.containerd.grpc.v1.cri/sandboxes/" FAKE_POD
#define STORE "/overlay-containers/"

static struct spec asked;
static const char *bundle;

static void docker(const char *rootfs)
{
    assert_ok(spec_read(captured("docker20-cgroupfs"), &asked));
    asked.root.path = rootfs;
    bundle = "/run/containerd" TASKS "moby/" FAKE_ID;
}

static void pod(const char *state)
{
    assert_ok(spec_read(captured("kubernetes-app"), &asked));
    bundle = arena_format("%s" TASKS "k8s.io/" FAKE_ID, state);
}

/* How a writable mount of the source is treated. */
static const char *outcome(const char *source)
{
    struct spec spec = asked;
    struct plan plan;
    spec.mounts = (mount_list){0};
    /* The termination log, through which a Pod's config shows a kubelet root of its own. */
    EACH(mount, asked.mounts)
        if (text_equal(mount->destination, "/dev/termination-log"))
            *LIST_ADD(&spec.mounts) = *mount;
    *LIST_ADD(&spec.mounts) =
        (struct mount){.kind = MOUNT_BIND, .source = source, .destination = "/mnt"};
    if (fake_harden(FAKE_ID, bundle, &spec, policy_with("{}"), &plan) < 0)
        return strstr(error_text(), "on /mnt") ? "refused" : error_text();
    const struct mount *mount = mount_covering(&plan, "/mnt");
    return !mount                                      ? "left out"
           : mount_is_readonly(mount)                  ? "read-only"
           : plan.swept.count                          ? "swept"
           : strings_contain(plan.disk_places, "/mnt") ? "metered"
                                                       : "unwatched";
}
#define assert_outcome(source, expected) assert_string_equal(outcome(source), expected)

static void move_kubelet(const char *root)
{
    EACH(mount, asked.mounts)
        if (text_equal(mount->destination, "/dev/termination-log"))
            mount->source = arena_format("%s/pods/" POD_UID "/containers/app/file", root);
}

TEST(a_custom_docker_root_is_known_on_every_storage_driver)
{
    strings roots =
        STRINGS("overlay2/l/merged", "fuse-overlayfs/l/merged", "vfs/dir/l", "btrfs/subvolumes/l",
                "zfs/graph/l", "devicemapper/mnt/l/rootfs", "rootfs/overlayfs/l", "rootfs/native/l",
                "rootfs/zfs/l", "rootfs/btrfs/l");
    EACH(root, roots) {
        docker(path_from("/data/engine", *root));
        assert_outcome("/data/engine/image", "refused");
        assert_outcome("/data", "refused");
        assert_outcome("/data/engine/volumes/v/_data", "metered");
        assert_outcome("/data/engine/containers/" FAKE_ID "/hostname", "read-only");
        assert_outcome("/data/other", "swept");
    }
}

TEST(a_containers_id_in_a_path_earns_nothing)
{
    docker("/var/lib/docker/overlay2/l/merged");
    assert_outcome("/srv/data/containers/" FAKE_ID "/secrets", "swept");
    assert_outcome("/etc/containers/" FAKE_ID "/hosts", "refused");
    assert_outcome("/var/lib/docker/containers/" FAKE_ID "/config", "refused");
    assert_outcome("/var/lib/docker/containers/" FAKE_ID "/mounts/secrets/file", "read-only");
}

TEST(a_pods_names_in_a_path_earn_nothing)
{
    pod("/run/containerd");
    assert_outcome(FAKE_POD_DATA "/volumes/kubernetes.io~empty-dir/a", "metered");
    assert_outcome(FAKE_POD_DATA "/containers/app/file", "metered");
    assert_outcome("/var/lib/containerd" SANDBOX "/hostname", "read-only");
    assert_outcome(FAKE_POD_DATA "/volumes/kubernetes.io~empty-dir", "refused");
    assert_outcome("/srv/data/pods/" POD_UID "/volumes/kubernetes.io~empty-dir/a", "swept");
    assert_outcome("/etc/pods/" POD_UID "/volumes/kubernetes.io~empty-dir/a", "refused");
    assert_outcome("/srv/data" SANDBOX "/shm", "swept");
    assert_outcome("/var/lib/kubelet/pods/other/volumes/a/b/pods/" POD_UID "/volumes/a/b",
                   "refused");
}

TEST(the_data_of_each_distribution_is_refused_but_for_the_pods_own)
{
    static const struct {
        const char *kubelet, *containerd, *state, *secret;
    } layouts[] = {
        {"/var/lib/kubelet", "/var/lib/containerd", "/run/containerd", "/var/lib/etcd"},
        {"/var/lib/kubelet", "/var/lib/containerd", "/run/containerd", "/var/lib/minikube/certs"},
        {"/var/lib/kubelet", "/var/lib/containerd", "/run/containerd", "/system/secrets"},
        {"/var/lib/kubelet", "/var/lib/rancher/k3s/agent/containerd", "/run/k3s/containerd",
         "/var/lib/rancher/k3s/server"},
        {"/var/lib/kubelet", "/var/lib/rancher/rke2/agent/containerd", "/run/k3s/containerd",
         "/var/lib/rancher/rke2/server"},
        {"/var/lib/k0s/kubelet", "/var/lib/k0s/containerd", "/run/k0s/containerd",
         "/var/lib/k0s/pki"},
        {"/var/snap/microk8s/common/var/lib/kubelet",
         "/var/snap/microk8s/common/var/lib/containerd", "/var/snap/microk8s/common/run/containerd",
         "/var/snap/microk8s/7000/credentials"},
        {"/data/kubelet", "/var/lib/containerd", "/data/state", "/data/kubelet/pki"},
    };
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const char *kubelet = layouts[i].kubelet;
        pod(layouts[i].state);
        move_kubelet(kubelet);
        assert_outcome(layouts[i].secret, "refused");
        assert_outcome(layouts[i].containerd, "refused");
        assert_outcome(layouts[i].state, "refused");
        assert_outcome(path_from(kubelet, "pods/other/volumes/a/b"), "refused");
        assert_outcome(path_from(kubelet, "pods/" POD_UID "/volumes/a/b"), "metered");
        assert_outcome(arena_format("%s" SANDBOX "/hostname", layouts[i].containerd), "read-only");
        assert_outcome(arena_format("%s" SANDBOX "/shm", layouts[i].state), "read-only");
    }
}

TEST(a_claim_in_a_distributions_data_passes_for_its_namespace)
{
    pod("/run/k3s/containerd");
    assert_outcome("/var/lib/rancher/k3s/storage/pvc-1_default_data", "swept");
    assert_outcome("/var/lib/rancher/k3s/storage/pvc-1_other_data/_default_", "refused");
    assert_outcome("/var/lib/rancher/k3s/storage", "refused");
    assert_outcome("/var/snap/microk8s/common/default-storage/default-data-pvc-1", "swept");
    assert_outcome("/var/snap/microk8s/common/default-storage/other-data-pvc-1", "refused");
}

TEST(podman_and_crio_have_two_stores)
{
    docker("/data/store/overlay/l/merged");
    bundle = "/data/store" STORE FAKE_ID "/userdata";
    *LIST_ADD(&asked.annotations) = (struct pair){"io.container.manager", "libpod"};
    assert_outcome("/run/containers/storage" STORE FAKE_ID "/userdata/.containerenv", "read-only");
    assert_outcome("/run/custom" STORE FAKE_ID "/userdata/run/secrets", "read-only");
    assert_outcome("/data/store" STORE FAKE_ID "/userdata/config", "refused");
    assert_outcome("/srv/data" STORE FAKE_ID "/userdata/secrets", "swept");

    asked.annotations = (pairs){0};
    *LIST_ADD(&asked.annotations) = (struct pair){"io.kubernetes.cri-o.SandboxID", FAKE_POD};
    bundle = "/run/crio-store" STORE FAKE_ID "/userdata";
    assert_outcome("/run/crio-store" STORE FAKE_POD "/userdata/hostname", "read-only");
    assert_outcome("/run/crio-store" STORE "other/userdata/hostname", "refused");
    assert_outcome("/run/custom" STORE FAKE_ID "/userdata/hostname", "refused");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_custom_docker_root_is_known_on_every_storage_driver),
        cmocka_unit_test(a_containers_id_in_a_path_earns_nothing),
        cmocka_unit_test(a_pods_names_in_a_path_earn_nothing),
        cmocka_unit_test(the_data_of_each_distribution_is_refused_but_for_the_pods_own),
        cmocka_unit_test(a_claim_in_a_distributions_data_passes_for_its_namespace),
        cmocka_unit_test(podman_and_crio_have_two_stores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

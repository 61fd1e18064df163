/* A config, and its process and resources again as an exec and an update. */
#include "../unit/guarantees.h"
#include "fuzz.h"

static struct policy policy;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    struct json *overlay;
    EXPECT(policy_load("policy/default.json", &policy) == 0);
    EXPECT(json_parse(TIGHT_POLICY, strlen(TIGHT_POLICY), 0, &overlay) == 0);
    EXPECT(policy_apply(overlay, &policy) == 0);
    return 0;
}

static void fuzz_one(const char *data, size_t size)
{
    struct json *document;
    struct spec spec;
    struct plan plan;
    const char *bundle = size % 2 ? FAKE_DOCKER_BUNDLE(FAKE_ID) : "/srv/bundle";
    if (json_parse(data, size, 0, &document) < 0 || spec_read(document, &spec) < 0 ||
        fake_harden(FAKE_ID, bundle, &spec, &policy, &plan) < 0)
        return;
    expect_no_fault(plan_fault(&plan));

    struct launch_process run;
    if (spec.process.args.count && harden_exec(&plan, &spec.process, 0, 1, &run) == 0)
        expect_no_fault(process_fault(&plan, &run));
    struct verdict verdict = {0};
    if (harden_update(&plan, &spec.resources, plan.main.limits, &verdict) == 0)
        expect_no_fault(resources_fault(&policy, &spec.resources, true));
}

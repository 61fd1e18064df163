/* Whether another runtime may run the hardened config. */
#include "harden/steps.h"

int check_delegate(struct hardened *plan)
{
    const struct delegate *delegate = &plan->request.policy->delegate;
    return delegate->path ? fail("the policy names the runtime %s, and delegating is not supported",
                                 delegate->path)
                          : 0;
}

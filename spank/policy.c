/* Runs as root. Whether a step is profiled, and with what SPEC. Each of its nodes decides alike. */
#include "plugin.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool policy_is_stopped(const struct pf_config *config) {
    return config->kill_switch[0] && access(config->kill_switch, F_OK) == 0;
}

static bool is_listed(const char *name, const char *list) {
    return pf_is_listed(name, strlen(name), list);
}

static bool is_listed_user(uid_t uid, const char *list) {
    static char buffer[16 * 1024];
    struct passwd entry;
    struct passwd *found = NULL;
    if (strcmp(list, "*") == 0)
        return true; /* with no look-up, which may go over the network */
    return getpwuid_r(uid, &entry, buffer, sizeof buffer, &found) == 0 && found &&
           is_listed(found->pw_name, list);
}

/* A job that is in stays in as the percentage rises. */
static bool is_in_rollout(const struct step *new) {
    const struct pf_config *config = &new->config;
    const uint64_t place = (uint32_t)(new->family *UINT32_C(0x9e3779b1));
    return place * 100 >> 32 < config->auto_percent &&
           is_listed_user(new->uid, config->auto_users) &&
           is_listed(new->partition, config->auto_partitions) &&
           is_listed(new->account, config->auto_accounts);
}

/* The site's, with the defaults of an automatic run where it is silent. */
static bool choose_automatic_spec(struct step *new, struct pf_spec *spec) {
    const char *text = new->config.auto_spec;
    if (!pf_spec_parse(text, NULL, "auto_spec = ", spec, new->problem))
        return false;
    const bool has_method = spec->switches[PF_NOPRELOAD] || pf_spec_needs_runtime(spec);
    snprintf(new->spec, sizeof new->spec, "%s%s%.*s", has_method ? "" : "nopreload,",
             strcasestr(text, "freq") ? "" : "freq=100,", PF_SPEC_MAX, text);
    return pf_spec_parse(new->spec, NULL, "auto_spec = ", spec, new->problem);
}

enum outcome policy_decide(struct step *new) {
    /* A user can set the option through the environment, past the check at submission. */
    struct pf_spec spec;
    const bool is_valid = pf_spec_parse(new->spec, NULL, "--perflow=", &spec, new->problem);
    if (new->config.mode == PF_MODE_OFF || policy_is_stopped(&new->config)) {
        snprintf(new->problem, sizeof new->problem, "%s",
                 new->is_asked ? "the site has turned profiling off." : "");
        return OUTCOME_NONE;
    }
    if (!is_valid)
        return OUTCOME_FAILED;
    if (!new->is_asked && !spec.switches[PF_OFF]) {
        if (new->config.mode != PF_MODE_AUTO)
            return OUTCOME_NOT_ASKED;
        if (!is_in_rollout(new))
            return OUTCOME_NOT_IN_ROLLOUT;
        if (!choose_automatic_spec(new, &spec))
            return OUTCOME_FAILED;
    }
    new->preloads = !spec.switches[PF_NOPRELOAD];
    if (spec.switches[PF_OFF])
        return OUTCOME_OPTED_OUT;
    return new->is_asked ? OUTCOME_REQUESTED : OUTCOME_AUTOMATIC;
}

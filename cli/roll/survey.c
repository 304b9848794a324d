/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Asks the hosts for dry runs of their drains, and for their facts. */

#include "cli/roll/survey.h"

#include "base/alloc.h"
#include "cli/client/drain.h"

static RollFinding *finding_of(const ShownStep *step) {
        RollFinding *finding = record_new(&roll_finding_schema);
        bool put_away = streq(step->fate, "fallback"), stays = put_away || streq(step->fate, "blocked");

        *finding = (RollFinding){
                .vm_id = xstrdup(step->vm_id),
                .move_usec = stays ? 0 : step->duration_usec,
                .obstacle = stays ? xstrdup(strempty(step->detail)) : NULL,
                .refusal = (Refusal) MAX(value_of(&refusal_names, strempty(step->refusal)), REFUSAL_OTHER),
                .put_away = put_away,
        };
        return finding;
}

/* A host that fails to answer shows in the plan by its facts. */
GPtrArray *survey_findings(const Crew *crew,
                           const Roll *roll,
                           DrainFallback fallback,
                           bool (*between)(void *),
                           void *userdata) {
        GPtrArray *findings = NULL;

        LIST_FOREACH(const CrewMember, member, crew->members) {
                _cleanup_bus_ sd_bus *bus = NULL;
                _cleanup_record_ ShownJob *job = NULL;

                if (member->error || roll_stage(roll, member->name) != TURN_WAITING ||
                    crew_connect(crew, member->name, &bus, NULL) < 0 ||
                    client_try_drain(bus, (DrainWish){ .fallback = fallback }, &job, NULL) < 0)
                        continue;

                LIST_FOREACH(const ShownStep, step, job->steps)
                        list_append(&findings, finding_of(step));
                if (between && !between(userdata))
                        break;
        }
        return findings;
}

static RollHost *facts_of(const CrewMember *member) {
        RollHost *facts = member->answer ? record_copy(member->answer) : roll_facts_of_empty_host();

        set_string(&facts->name, member->name);
        if (!member->answer && !member->asleep)
                set_string(&facts->obstacle, member->error ?: "Its agent doesn't answer.");
        return facts;
}

int survey_plan(Crew *crew, const Roll *roll, RollOptions options, RollPlan **ret, Error *error) {
        _cleanup_list_ GPtrArray *hosts = NULL;

        int r = crew_ask(crew, "GetRollFacts", error);
        if (r < 0)
                return r;

        LIST_FOREACH(const CrewMember, member, crew->members)
                list_append(&hosts, facts_of(member));
        options.own_host = crew->own_host;
        *ret = roll_plan(roll, hosts, &options);
        return 0;
}

/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers a recovery's survey, and votes on the claims of its targets. */

#include "policy/recovery/witness.h"

#include "base/alloc.h"
#include "policy/host/ownership.h"
#include "policy/recovery/ledger.h"

/* A host that is off may drop packets, so a call to its libvirt needn't fail for minutes. */
#define REACH_USEC (10 * USEC_PER_SEC)
/* After its last use. It outlasts a fence and a slow start. */
#define SURVEY_USEC (15 * USEC_PER_MINUTE)
#define SURVEYS_MAX 64
/* Each takes a thread for each dead host. */
#define OPEN_SURVEYS_MAX 8
#define PENDING_VOTES_MAX 256
#define OUTLIVED_MAX 256

/* One dead host in a survey. */
typedef struct Sounding {
        uint64_t id; /* of the task and of the reading of the roster */
        char *host;
        bool called, read;
        uint64_t roster_hash;
        GHashTable *running; /* the ids of the roster's active VMs, once it is read */
} Sounding;

typedef struct WitnessedSurvey {
        uint64_t job_id;
        char *asker;
        char *dead_hosts;
        GArray *soundings;
        char *sign_of_life; /* a sentence, or NULL if there has been none */
        usec_t began_usec, used_usec;
        bool answered;
} WitnessedSurvey;

/* A vote in favour, which is sent once the claim is on disk. */
typedef struct PendingVote {
        uint64_t token;
        uint64_t id;
        char *claimant;
} PendingVote;

struct Witness {
        GPtrArray *surveys; /* oldest first */
        GPtrArray *votes;
        GHashTable *lost;     /* usec_t: when a peer went down, by its name */
        GHashTable *outlived; /* by a silent peer's name: the ids of the VMs that have stopped here since */
};

static void survey_free(void *pointer) {
        WitnessedSurvey *survey = pointer;

        ARRAY_FOREACH(Sounding, sounding, survey->soundings) {
                free(sounding->host);
                g_hash_table_unref(sounding->running);
        }
        g_array_unref(survey->soundings);
        free(survey->asker);
        free(survey->dead_hosts);
        free(survey->sign_of_life);
        free(survey);
}

static void vote_free(void *pointer) {
        free(((PendingVote *) pointer)->claimant);
        free(pointer);
}

Witness *witness_new(void) {
        Witness *witness = new0(Witness, 1);

        *witness = (Witness){ g_ptr_array_new_with_free_func(survey_free),
                              g_ptr_array_new_with_free_func(vote_free),
                              g_hash_table_new_full(g_str_hash, g_str_equal, free, g_free),
                              g_hash_table_new_full(
                                      g_str_hash, g_str_equal, free, (GDestroyNotify) g_hash_table_unref) };
        return witness;
}

void witness_free(Witness *witness) {
        g_ptr_array_unref(witness->surveys);
        g_ptr_array_unref(witness->votes);
        g_hash_table_unref(witness->lost);
        g_hash_table_unref(witness->outlived);
        free(witness);
}

static _printf_(2, 3) Objection object(Refusal refusal, const char *format, ...) {
        Objection objection = { refusal };
        va_list arguments;

        va_start(arguments, format);
        error_formatv(&objection.why, format, arguments);
        va_end(arguments);
        return objection;
}

/* --- Whether the dead hosts are silent --- */

static WitnessedSurvey *find_survey(const Agent *agent, uint64_t job_id) {
        LIST_FOREACH(WitnessedSurvey, survey, agent->witness->surveys)
                if (survey->job_id == job_id)
                        return survey;
        return NULL;
}

static Objection check_silent_now(const Agent *agent, const char *dead_hosts) {
        if (text_has_word(dead_hosts, agent->name))
                return object(REFUSAL_STALE, "%s is not dead.", agent->name);
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (peer->up && text_has_word(dead_hosts, peer->name))
                        return object(REFUSAL_STALE,
                                      "%s still reaches the agent of %s. A host that has just died counts "
                                      "as reached for some seconds.",
                                      agent->name,
                                      peer->name);

        if (!agent->listed_peers)
                return object(REFUSAL_UNREACHABLE,
                              "%s has yet to find out which hosts are its peers.",
                              agent->name);
        if (agent->store_error)
                return object(REFUSAL_UNREACHABLE,
                              "The database of %s can't be used: %s",
                              agent->name,
                              agent->store_error);
        if (ownership_awaits_peers(agent))
                return object(REFUSAL_UNREACHABLE,
                              "%s has booted, and has yet to learn whether its own VMs were recovered "
                              "meanwhile. \"larsctl status\" there shows how to clear it.",
                              agent->name);
        if (!agent->host_up)
                return object(REFUSAL_UNREACHABLE,
                              "The libvirt of %s doesn't answer, so nothing shows which VMs run there.",
                              agent->name);
        return (Objection){ REFUSAL_NONE };
}

Objection witness_check_silence(Agent *agent, const RecoveryMessage *question) {
        Objection objection = check_silent_now(agent, question->dead_hosts);
        WitnessedSurvey *survey = find_survey(agent, question->job_id);

        if (objection.refusal != REFUSAL_NONE)
                return objection;
        /* In a large fleet, a target has peers that the job's host hasn't. */
        if (!survey && !text_has_word(question->surveyed, agent->name))
                return objection;
        if (!survey)
                return object(REFUSAL_STALE,
                              "The agent of %s has restarted since the recovery began.",
                              agent->name);

        survey->used_usec = agent->now_usec;
        return survey->sign_of_life ? object(REFUSAL_STALE, "%s", survey->sign_of_life) : objection;
}

static void answer_survey(Agent *agent, WitnessedSurvey *survey) {
        _cleanup_list_ GPtrArray *ages = NULL;
        Objection objection = witness_check_silence(
                agent, &(RecoveryMessage){ .job_id = survey->job_id, .dead_hosts = survey->dead_hosts });

        ARRAY_FOREACH(const Sounding, sounding, survey->soundings) {
                const usec_t *lost_usec = g_hash_table_lookup(agent->witness->lost, sounding->host);
                RosterAge age = { sounding->host,
                                  sounding->roster_hash,
                                  lost_usec != NULL,
                                  lost_usec ? agent->now_usec - *lost_usec : 0 };

                if (sounding->read)
                        list_append(&ages, record_from(&roster_age_schema, &age));
        }
        survey->answered = true;
        recovery_send(agent,
                      survey->asker,
                      (RecoveryMessage){ RECOVERY_STEP_SURVEYED,
                                         survey->job_id,
                                         .refusal = objection.refusal,
                                         .detail = objection.why.message,
                                         .ages = ages });
}

static void sound(Agent *agent, WitnessedSurvey *survey, const char *host) {
        Sounding sounding = { random_u64(&agent->random) | 1,
                              xstrdup(host),
                              .running = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL) };
        _cleanup_record_ Task *task = record_new(&task_schema);

        *task = (Task){ TASK_REACH_PEER, sounding.id, .peer = xstrdup(host) };
        actions_task(agent->actions, task);
        actions_read_roster(agent->actions, host, sounding.id);
        g_array_append_val(survey->soundings, sounding);
}

void witness_surveyed(Agent *agent, const char *asker, const RecoveryMessage *question) {
        GPtrArray *surveys = agent->witness->surveys;
        WitnessedSurvey *survey = find_survey(agent, question->job_id);
        size_t n_open = 0;

        if (survey && survey->answered)
                answer_survey(agent, survey);
        LIST_FOREACH(const WitnessedSurvey, other, surveys)
                n_open += !other->answered;
        if (survey || n_open >= OPEN_SURVEYS_MAX)
                return;
        if (surveys->len >= SURVEYS_MAX)
                g_ptr_array_remove_index(surveys, 0);

        survey = new0(WitnessedSurvey, 1);
        *survey = (WitnessedSurvey){ question->job_id,
                                     xstrdup(asker),
                                     xstrdup(question->dead_hosts),
                                     g_array_new(false, false, sizeof(Sounding)),
                                     .began_usec = agent->now_usec,
                                     .used_usec = agent->now_usec };
        g_ptr_array_add(surveys, survey);

        Objection objection = check_silent_now(agent, survey->dead_hosts);
        if (objection.refusal != REFUSAL_NONE) {
                survey->sign_of_life = xstrdup(objection.why.message);
                return;
        }
        for (char **peer = agent->listed_peers; *peer; peer++)
                if (text_has_word(survey->dead_hosts, *peer))
                        sound(agent, survey, *peer);
}

/* It doesn't depend on the order of the entries. */
static uint64_t hash_roster(const Roster *roster) {
        uint64_t hash = 0;

        LIST_FOREACH(const RosterEntry, entry, roster->entries)
                hash += (text_hash(strempty(entry->vm_id)) + text_hash(strempty(entry->definition))) *
                        (entry->running ? 3 : 1);
        return hash;
}

static void note_in_survey(const Agent *agent, WitnessedSurvey *survey, const Event *event) {
        const TaskResult *result = event->kind == EVENT_TASK_DONE ? event->record : NULL;

        if (event->kind == EVENT_PEER_UP && text_has_word(survey->dead_hosts, event->peer) &&
            !survey->sign_of_life)
                survey->sign_of_life = xasprintf(
                        "%s has heard from %s since the recovery began.", agent->name, event->peer);

        ARRAY_FOREACH(Sounding, sounding, survey->soundings)
                if (event->kind == EVENT_ROSTER_READ && event->id == sounding->id) {
                        sounding->read = true;
                        sounding->roster_hash = hash_roster(event->record);
                        LIST_FOREACH(const RosterEntry, entry, ((const Roster *) event->record)->entries)
                                if (entry->running)
                                        g_hash_table_add(sounding->running, xstrdup(strempty(entry->vm_id)));
                } else if (result && result->kind == TASK_REACH_PEER && result->move_id == sounding->id) {
                        sounding->called = true;
                        if (isempty(result->error) && !survey->sign_of_life)
                                survey->sign_of_life = xasprintf(
                                        "%s still reaches the libvirt of %s.", agent->name, sounding->host);
                }
}

static bool is_complete(Agent *agent, const WitnessedSurvey *survey) {
        ARRAY_FOREACH(const Sounding, sounding, survey->soundings)
                if (!sounding->called || !sounding->read)
                        return survey->sign_of_life || recovery_due(agent, survey->began_usec + REACH_USEC);
        return true;
}

void witness_run(Agent *agent) {
        GPtrArray *surveys = agent->witness->surveys;

        for (guint i = surveys->len; i-- > 0;) {
                WitnessedSurvey *survey = surveys->pdata[i];

                if (!survey->answered && is_complete(agent, survey))
                        answer_survey(agent, survey);
                if (recovery_due(agent, survey->used_usec + SURVEY_USEC))
                        g_ptr_array_remove_index(surveys, i);
        }
}

/* --- Whether a VM is free to be claimed --- */

static bool lists_claim(const GPtrArray *claims, uint64_t id) {
        LIST_FOREACH(const Recovery, claim, claims)
                if (claim->id == id)
                        return true;
        return false;
}

static Objection held_by(const char *holder, Objection objection) {
        objection.holder = holder;
        return objection;
}

/* Whether the VM has run here since the dead host fell silent, or this host's list of that host's VMs, which
 * may be later than that of the job's host, doesn't have it running. */
static bool was_not_running_on(const Agent *agent, const char *home, const char *vm_id) {
        GHashTable *outlived = g_hash_table_lookup(agent->witness->outlived, strempty(home));
        bool absent = false;

        if (outlived && g_hash_table_contains(outlived, vm_id))
                return true;

        /* The last survey has the latest list. */
        LIST_FOREACH(const WitnessedSurvey, survey, agent->witness->surveys)
                ARRAY_FOREACH(const Sounding, sounding, survey->soundings)
                        if (sounding->read && streq(sounding->host, home))
                                absent = !g_hash_table_contains(sounding->running, vm_id);
        return absent;
}

Objection witness_check_vm(const Agent *agent,
                           const char *dead_hosts,
                           const char *home,
                           const char *vm_id,
                           bool was_running,
                           const GPtrArray *own_claims) {
        const Recovery *rival = NULL;

        LIST_FOREACH(const Recovery, record, ledger_records(agent)) {
                if (!streq(record->vm_id, vm_id) || lists_claim(own_claims, record->id))
                        continue;
                if (record->state == RECOVERY_DONE && streq(record->host, home))
                        return held_by(record->target,
                                       object(REFUSAL_DUPLICATE,
                                              "It has been recovered to %s already.",
                                              record->target));
                /* A target that has died since can't finish, and the new claim names it too. */
                if (record->state == RECOVERY_CLAIMED && !text_has_word(dead_hosts, record->target))
                        rival = record;
        }
        if (rival)
                return object(REFUSAL_BUSY, "Another recovery is taking it to %s.", rival->target);
        if (agent_open_move(agent, vm_id))
                return object(
                        REFUSAL_STATE,
                        "A move of it is still open on %s; \"larsctl moves\" there shows how to end that.",
                        agent->name);
        if (agent_vm(agent, vm_id))
                return held_by(agent->name, object(REFUSAL_DUPLICATE, "It is active on %s.", agent->name));
        /* A definition alone shows nothing, since "virsh migrate" leaves one behind. */
        if (agent_dormant(agent, vm_id) && (!was_running || was_not_running_on(agent, home, vm_id)))
                return held_by(agent->name,
                               object(REFUSAL_DUPLICATE,
                                      "It was not running on %s, and is defined on %s.",
                                      home,
                                      agent->name));
        return (Objection){ REFUSAL_NONE };
}

static void vote(Agent *agent, const char *claimant, uint64_t id, Objection objection) {
        recovery_send(agent,
                      claimant,
                      (RecoveryMessage){ RECOVERY_STEP_VOTE,
                                         id,
                                         .refusal = objection.refusal,
                                         .detail = objection.why.message,
                                         .holder = (char *) objection.holder });
}

static bool claims_are_sane(const char *claimant, const RecoveryMessage *question) {
        LIST_FOREACH(const Recovery, claim, question->claims)
                if (claim->state != RECOVERY_CLAIMED || !streq(claim->target, claimant) ||
                    !text_has_word(question->dead_hosts, strempty(claim->host)) ||
                    !streq(claim->vm_id, ((const Recovery *) question->claims->pdata[0])->vm_id))
                        return false;
        return list_length(question->claims) > 0;
}

void witness_claimed(Agent *agent, const char *claimant, const RecoveryMessage *question) {
        GPtrArray *votes = agent->witness->votes;

        if (!claims_are_sane(claimant, question) || votes->len >= PENDING_VOTES_MAX)
                return;
        LIST_FOREACH(const PendingVote, pending, votes)
                if (pending->id == question->id)
                        return;

        const char *vm_id = strempty(((const Recovery *) question->claims->pdata[0])->vm_id);
        Objection objection = witness_check_silence(agent, question);
        if (objection.refusal == REFUSAL_NONE)
                objection = witness_check_vm(agent,
                                             question->dead_hosts,
                                             question->home,
                                             vm_id,
                                             question->running,
                                             question->claims);
        if (objection.refusal != REFUSAL_NONE) {
                vote(agent, claimant, question->id, objection);
                return;
        }

        /* The writes of one step take effect together, so the last stands for all. */
        uint64_t token = ++agent->last_token;
        LIST_FOREACH(const Recovery, claim, question->claims)
                if (!ledger_note_from(agent,
                                      agent_peer(agent, claimant),
                                      claim,
                                      claim_index + 1 == question->claims->len ? token : 0)) {
                        vote(agent,
                             claimant,
                             question->id,
                             object(REFUSAL_UNREACHABLE,
                                    "%s can keep no more records of recoveries.",
                                    agent->name));
                        return;
                }

        PendingVote *pending = new0(PendingVote, 1);
        *pending = (PendingVote){ token, question->id, xstrdup(claimant) };
        g_ptr_array_add(votes, pending);
}

static void on_stored(Agent *agent, uint64_t token, const char *failure) {
        LIST_FOREACH(PendingVote, pending, agent->witness->votes)
                if (pending->token == token) {
                        vote(agent,
                             pending->claimant,
                             pending->id,
                             failure ? object(REFUSAL_UNREACHABLE,
                                              "%s can't store the claim: %s",
                                              agent->name,
                                              failure)
                                     : (Objection){ REFUSAL_NONE });
                        g_ptr_array_remove(agent->witness->votes, pending);
                        return;
                }
}

static void note_stop(Agent *agent, const char *vm_id) {
        for (char **host = agent->listed_peers; host && *host; host++) {
                const Peer *peer = agent_peer(agent, *host);
                GHashTable *vm_ids = g_hash_table_lookup(agent->witness->outlived, *host);

                if (peer && peer->up)
                        continue;
                if (!vm_ids) {
                        vm_ids = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
                        g_hash_table_insert(agent->witness->outlived, xstrdup(*host), vm_ids);
                }
                if (g_hash_table_size(vm_ids) < OUTLIVED_MAX)
                        g_hash_table_add(vm_ids, xstrdup(vm_id));
        }
}

void witness_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_STORED)
                on_stored(agent, event->id, event->name);
        else if (event->kind == EVENT_PEER_DOWN)
                g_hash_table_insert(agent->witness->lost,
                                    xstrdup(event->peer),
                                    g_memdup2(&agent->now_usec, sizeof agent->now_usec));

        LIST_FOREACH(WitnessedSurvey, survey, agent->witness->surveys)
                note_in_survey(agent, survey, event);

        /* A stop that is reported as the agent starts may lie far back. */
        if (event->kind == EVENT_VM_GONE && agent->host_up && event->ending != ENDING_MIGRATED)
                note_stop(agent, event->name);
        else if (event->kind == EVENT_PEER_UP)
                g_hash_table_remove(agent->witness->outlived, event->peer);
}

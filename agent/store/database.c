/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes, checks, reads and writes the SQLite file. Each row holds one record as JSON. */

#include "agent/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/store/record-json.h"
#include "base/alloc.h"

/* "lars", by which file(1) and this code know whose database it is. */
#define APPLICATION_ID 0x6c617273
/* Rises only when an older release would misread the file. New tables and fields need no new format. */
#define FORMAT_VERSION 1
/* An operator's sqlite3 shell may hold a lock for a moment. */
#define BUSY_TIMEOUT_MSEC 2000
/* Rows are seldom read again, and the kernel has a cache too. */
#define CACHE_KIB 256

#define DAMAGE_REMEDY                                                                                    \
        "Stop larsd, check with virsh that no VM is left paused by a move, and restore the file from a " \
        "backup or move it away"

struct Database {
        char *path;
        sqlite3 *handle;
        const DatabaseTable *tables;
        size_t n_tables;
        bool attached; /* not until there is a file */
        bool has_tables;
        char *damage; /* once this is set, nothing is written */
};

DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)
#define _cleanup_statement_ _cleanup_(sqlite3_finalizep)

static void row_free(void *pointer) {
        StoredRow *row = pointer;

        free(row->key);
        record_unref(row->record);
        free(row);
}

GPtrArray *rows_new(void) {
        return g_ptr_array_new_with_free_func(row_free);
}

void rows_add(GPtrArray *rows, const StoredRow *row, const char *key) {
        StoredRow *copy = new0(StoredRow, 1);

        *copy = *row;
        copy->key = xstrdup(strempty(key));
        record_ref(copy->record);
        g_ptr_array_add(rows, copy);
}

static int damaged(Database *database, const char *cause, Error *error) {
        if (!database->damage)
                database->damage = xasprintf("%s is damaged (%s), and is left as it is. " DAMAGE_REMEDY ".",
                                             database->path,
                                             cause);
        /* Closing would otherwise copy the log into the file. */
        (void) sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        return error_set(error, -EBADMSG, "%s", database->damage);
}

/* Explains the call that has just failed. */
static int failed(Database *database, Error *error) {
        int code = sqlite3_errcode(database->handle), system_errno = sqlite3_system_errno(database->handle);
        const char *cause = sqlite3_errmsg(database->handle);

        if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
                return damaged(database, cause, error);
        if (code == SQLITE_FULL ||
            (code == SQLITE_IOERR && (system_errno == ENOSPC || system_errno == EDQUOT)))
                return error_set(
                        error, -ENOSPC, "The disk that holds %s is full. Free some space.", database->path);
        if (code == SQLITE_BUSY)
                return error_set(error, -EBUSY, "Another program has locked %s. Close it.", database->path);
        return error_set(error,
                         -EIO,
                         "Cannot use %s: %s. Check its disk, and that larsd's user owns it.",
                         database->path,
                         cause);
}

static int execute(Database *database, const char *sql, Error *error) {
        return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK ? 0
                                                                                  : failed(database, error);
}

/* Takes over `sql`. */
static int prepare(Database *database, char *sql, sqlite3_stmt **ret, Error *error) {
        int code = sqlite3_prepare_v2(database->handle, sql, -1, ret, NULL);

        free(sql);
        return code == SQLITE_OK ? 0 : failed(database, error);
}

static int read_pragma(Database *database, const char *pragma, char **ret_value, Error *error) {
        _cleanup_statement_ sqlite3_stmt *statement = NULL;

        int r = prepare(database, xasprintf("PRAGMA %s", pragma), &statement, error);
        if (r < 0)
                return r;
        if (sqlite3_step(statement) != SQLITE_ROW)
                return failed(database, error);
        *ret_value = xstrdup(strempty((const char *) sqlite3_column_text(statement, 0)));
        return 0;
}

/* Only reads. */
static int verify(Database *database, Error *error) {
        _cleanup_free_ char *application = NULL, *version = NULL, *check = NULL;

        int r = read_pragma(database, "application_id", &application, error);
        if (r < 0)
                return r;
        if (strtol(strempty(application), NULL, 10) != APPLICATION_ID)
                return damaged(database, "it is not larsd's database", error);

        r = read_pragma(database, "user_version", &version, error);
        if (r < 0)
                return r;
        if (strtol(strempty(version), NULL, 10) > FORMAT_VERSION)
                return error_set(
                        error,
                        -EBADMSG,
                        "%s has format %s, from a newer larsd than this one, which reads format %d. It "
                        "is left as it is. Install the newer larsd again.",
                        database->path,
                        version,
                        FORMAT_VERSION);

        r = read_pragma(database, "quick_check(1)", &check, error);
        if (r < 0)
                return r;
        return streq(check, "ok") ? 0 : damaged(database, g_strdelimit(check, "\n", ' '), error);
}

static int connect_to(Database *database, const char *path, int flags, Error *error) {
        (void) sqlite3_close(database->handle);
        database->attached = false;
        if (sqlite3_open_v2(path, &database->handle, SQLITE_OPEN_READWRITE | flags, NULL) != SQLITE_OK)
                return failed(database, error);

        (void) sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MSEC);
        (void) sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        return 0;
}

static int sync_directory(const char *directory) {
        int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return -errno;

        int r = fsync(fd) < 0 ? -errno : 0;
        (void) close(fd);
        return r;
}

/* The file appears whole or not at all, so an empty or foreign one is always damage. */
static int create(Database *database, Error *error) {
        g_autofree char *directory = g_path_get_dirname(database->path);
        _cleanup_free_ char *draft = xasprintf("%s.new", database->path);
        _cleanup_free_ char *log = xasprintf("%s-wal", database->path);
        _cleanup_free_ char *old_log = xasprintf("%s.orphan", log);
        _cleanup_free_ char *sql = xasprintf("PRAGMA journal_mode=MEMORY; PRAGMA application_id=%d;"
                                             "PRAGMA user_version=%d",
                                             APPLICATION_ID,
                                             FORMAT_VERSION);

        /* The log of a database that was moved away must not be applied to this one. */
        (void) rename(log, old_log);
        (void) unlink(draft);

        int r = connect_to(database, draft, SQLITE_OPEN_CREATE, error);
        if (r >= 0)
                r = execute(database, sql, error);
        if (r < 0)
                return r;

        r = rename(draft, database->path) < 0 ? -errno : sync_directory(directory);
        return r < 0 ? error_set(error, r, "Cannot create %s: %s.", database->path, g_strerror(-r)) : 0;
}

static int connect_and_verify(Database *database, const char *locking, Error *error) {
        int r = connect_to(database, database->path, 0, error);
        if (r >= 0)
                r = execute(database, locking, error);
        return r < 0 ? r : verify(database, error);
}

static int attach(Database *database, Error *error) {
        int r = connect_and_verify(database, "PRAGMA locking_mode=NORMAL", error);

        /* Sharing the database with other readers takes a file of its own, which a full disk denies. */
        if (r < 0 && r != -EBADMSG && r != -EBUSY)
                r = connect_and_verify(database, "PRAGMA locking_mode=EXCLUSIVE", error);
        database->attached = r >= 0;
        if (database->attached)
                (void) sqlite3_exec(
                        database->handle, "PRAGMA cache_size=-" G_STRINGIFY(CACHE_KIB), NULL, NULL, NULL);
        return r;
}

static bool is_missing(const Database *database) {
        return access(database->path, F_OK) < 0 && errno == ENOENT;
}

int database_open(
        const char *directory, const DatabaseTable *tables, size_t n_tables, Database **ret, Error *error) {
        _cleanup_(database_closep) Database *database = new0(Database, 1);
        struct stat status;

        *database = (Database){ xasprintf("%s/" DATABASE_FILE, directory), NULL, tables, n_tables };
        if (stat(database->path, &status) == 0 && status.st_size == 0)
                return error_set(
                        error, -EBADMSG, "%s is damaged (it is empty). " DAMAGE_REMEDY ".", database->path);

        int r = is_missing(database) ? 0 : attach(database, error);
        if (r < 0)
                return r == -EBADMSG ? r : error_set(error, r, "%s Then restart larsd.", error->message);

        *ret = TAKE_PTR(database);
        return 0;
}

void database_close(Database *database) {
        if (!database)
                return;

        (void) sqlite3_close(database->handle);
        free(database->path);
        free(database->damage);
        free(database);
}

/* Waits for the first write, so that a file whose rows turn out to be damaged has only been read, and one
 * that a full disk keeps from being made is tried again. */
static int make_tables(Database *database, Error *error) {
        if (database->damage)
                return damaged(database, NULL, error);
        if (database->has_tables)
                return 0;

        int r = is_missing(database) ? create(database, error) : 0;
        if (r >= 0 && !database->attached)
                r = attach(database, error);
        if (r < 0)
                return r;

        g_autoptr(GString) sql =
                g_string_new("PRAGMA journal_mode=WAL; PRAGMA journal_size_limit=4194304; BEGIN;");
        for (const DatabaseTable *table = database->tables; table < database->tables + database->n_tables;
             table++)
                g_string_append_printf(
                        sql,
                        "CREATE TABLE IF NOT EXISTS %s (number INTEGER PRIMARY KEY, key TEXT NOT NULL "
                        "UNIQUE, "
                        "time INTEGER NOT NULL, archived INTEGER NOT NULL, record TEXT NOT NULL);"
                        "CREATE INDEX IF NOT EXISTS %s_history ON %s (time) WHERE archived;",
                        table->name,
                        table->name,
                        table->name);
        g_string_append(sql, "COMMIT");

        (void) sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        r = execute(database, sql->str, error);
        if (r < 0)
                (void) sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
        database->has_tables = r >= 0;
        return r;
}

static int write_row(Database *database, const StoredRow *row, Error *error) {
        _cleanup_free_ char *json = row->record ? record_to_json(row->record) : NULL;
        _cleanup_statement_ sqlite3_stmt *statement = NULL;
        char *sql =
                json ? xasprintf("INSERT INTO %s (key, time, archived, record) VALUES (?1, ?2, ?3, ?4) ON "
                                 "CONFLICT (key) DO UPDATE SET time = ?2, archived = ?3, record = ?4",
                                 row->table->name)
                     : xasprintf("DELETE FROM %s WHERE key = ?1", row->table->name);

        int r = prepare(database, sql, &statement, error);
        if (r < 0)
                return r;

        (void) sqlite3_bind_text(statement, 1, row->key, -1, SQLITE_STATIC);
        if (json) {
                (void) sqlite3_bind_int64(statement, 2, (int64_t) row->time_usec);
                (void) sqlite3_bind_int(statement, 3, row->archived);
                (void) sqlite3_bind_text(statement, 4, json, -1, SQLITE_STATIC);
        }
        return sqlite3_step(statement) == SQLITE_DONE ? 0 : failed(database, error);
}

int database_write(Database *database, const GPtrArray *rows, bool durable, Error *error) {
        int r = make_tables(database, error);
        if (r < 0)
                return r;

        r = execute(database,
                    durable ? "PRAGMA synchronous=FULL; BEGIN IMMEDIATE"
                            : "PRAGMA synchronous=NORMAL; BEGIN IMMEDIATE",
                    error);
        for (size_t i = 0; i < rows->len && r >= 0; i++)
                r = write_row(database, rows->pdata[i], error);
        if (r >= 0)
                r = execute(database, "COMMIT", error);
        if (r < 0)
                (void) sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
        return r;
}

static int read_row(Database *database,
                    const DatabaseTable *table,
                    sqlite3_stmt *statement,
                    GPtrArray *rows,
                    Error *error) {
        const char *key = (const char *) sqlite3_column_text(statement, 1);
        _cleanup_record_ void *record = NULL;

        if (record_from_json(table->schema, (const char *) sqlite3_column_text(statement, 4), &record) < 0) {
                _cleanup_free_ char *cause =
                        xasprintf("the row %s of %s is unreadable", strempty(key), table->name);
                return damaged(database, cause, error);
        }
        rows_add(rows,
                 &(StoredRow){ .table = table,
                               .record = record,
                               .number = (uint64_t) sqlite3_column_int64(statement, 0),
                               .time_usec = (usec_t) sqlite3_column_int64(statement, 2),
                               .archived = sqlite3_column_int(statement, 3) },
                 key);
        return 0;
}

int database_read(Database *database, const RowFilter *filter, GPtrArray *rows, Error *error) {
        _cleanup_statement_ sqlite3_stmt *statement = NULL;
        const char *table = filter->table->name;
        uint64_t cursor = filter->cursor == 0 && filter->newest_first ? INT64_MAX : filter->cursor;

        if (!database->attached)
                return 0;

        int code = sqlite3_table_column_metadata(
                database->handle, NULL, table, NULL, NULL, NULL, NULL, NULL, NULL);
        if (code != SQLITE_OK)
                return code == SQLITE_ERROR ? 0 : failed(database, error); /* the table isn't made yet */

        int r = prepare(
                database,
                xasprintf("SELECT number, key, time, archived, record FROM %s WHERE number %s ?1 AND "
                          "archived <= ?2 AND substr(key, 1, length(?3)) = ?3 AND time >= ?5 "
                          "ORDER BY number %s LIMIT ?4",
                          table,
                          filter->newest_first ? "<" : ">",
                          filter->newest_first ? "DESC" : "ASC"),
                &statement,
                error);
        if (r < 0)
                return r;

        (void) sqlite3_bind_int64(statement, 1, (int64_t) MIN(cursor, INT64_MAX));
        (void) sqlite3_bind_int(statement, 2, !filter->skip_archived);
        (void) sqlite3_bind_text(statement, 3, strempty(filter->key_prefix), -1, SQLITE_STATIC);
        (void) sqlite3_bind_int64(statement, 4, filter->limit > 0 ? (int64_t) filter->limit : -1);
        (void) sqlite3_bind_int64(statement, 5, (int64_t) MIN(filter->since_usec, INT64_MAX));

        while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
                r = read_row(database, filter->table, statement, rows, error);
                if (r < 0)
                        return r;
        }
        return code == SQLITE_DONE ? 0 : failed(database, error);
}

static int prune_table(Database *database,
                       const DatabaseTable *table,
                       usec_t before_usec,
                       uint32_t max_rows,
                       Error *error) {
        _cleanup_statement_ sqlite3_stmt *statement = NULL;

        int r = prepare(
                database,
                xasprintf("DELETE FROM %s WHERE archived AND time < max(?1, coalesce((SELECT time FROM %s "
                          "WHERE archived ORDER BY time DESC LIMIT 1 OFFSET ?2 - 1), 0))",
                          table->name,
                          table->name),
                &statement,
                error);
        if (r < 0)
                return r;

        (void) sqlite3_bind_int64(statement, 1, (int64_t) before_usec);
        (void) sqlite3_bind_int64(statement, 2, max_rows);
        return sqlite3_step(statement) == SQLITE_DONE ? 0 : failed(database, error);
}

int database_prune(Database *database, usec_t before_usec, uint32_t max_rows, Error *error) {
        int r = make_tables(database, error);

        for (size_t i = 0; i < database->n_tables && r >= 0; i++)
                r = prune_table(database, &database->tables[i], before_usec, max_rows, error);
        return r;
}

int database_archive_others(
        Database *database, const DatabaseTable *table, const char *owners, usec_t now_usec, Error *error) {
        _cleanup_statement_ sqlite3_stmt *statement = NULL;

        int r = make_tables(database, error);
        if (r >= 0)
                r = prepare(
                        database,
                        xasprintf("UPDATE %s SET archived = 1, time = ?1 WHERE NOT instr('/' || ?2 || '/', "
                                  "'/' || substr(key, 1, instr(key, '/'))) AND NOT archived",
                                  table->name),
                        &statement,
                        error);
        if (r < 0)
                return r;

        (void) sqlite3_bind_int64(statement, 1, (int64_t) now_usec);
        (void) sqlite3_bind_text(statement, 2, owners, -1, SQLITE_STATIC);
        return sqlite3_step(statement) == SQLITE_DONE ? 0 : failed(database, error);
}

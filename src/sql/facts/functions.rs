//! What the built-in functions of PostgreSQL, MySQL and SQLite reach beyond their arguments.

use crate::sql::expr::builtin::Builtin;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Uses: u16 {
        const CLOCK = 1;
        /// It may store the clock's plain reading, with no interval added.
        const STORED_CLOCK = 1 << 1;
        /// It compares the clock's plain reading with something.
        const COMPARED_CLOCK = 1 << 2;
        const RANDOM_UUID = 1 << 3;
        /// A value that differs from run to run, and has no shape by which to know it.
        const CHANCE = 1 << 4;
        /// It turns a time or a UUID into something that no longer looks like one.
        const RESHAPING = 1 << 5;
        const TRANSACTION_LOCK = 1 << 6;
        /// It takes or frees an advisory lock that outlasts transactions.
        const SESSION_LOCK = 1 << 7;
        const OTHERS_LOCKS = 1 << 8;
        const SLEEP = 1 << 9;
        const SET_CONFIG = 1 << 10;
        const USER_VARIABLE = 1 << 11;
        /// A routine, or a statement that could not be parsed.
        const UNSEEN_CODE = 1 << 12;
        /// It limits its own waits, whatever its session has set.
        const OWN_TIMEOUT = 1 << 13;
        /// Its code may make, change or refresh an object of the schema.
        const DEFINES = 1 << 14;

        const ADVISORY_LOCK = Self::TRANSACTION_LOCK.bits() | Self::SESSION_LOCK.bits();
    }
}

/// These need no parentheses.
const CLOCK_KEYWORDS: &str = "current_timestamp current_time current_date localtimestamp localtime \
    utc_timestamp utc_date utc_time";

const CALLS: [(Uses, &str); 11] = [
    (Uses::CLOCK, CLOCK_KEYWORDS),
    (
        Uses::CLOCK,
        "now clock_timestamp statement_timestamp transaction_timestamp sysdate curdate curtime",
    ),
    (Uses::RANDOM_UUID, "gen_random_uuid uuid_generate_v4 uuid_generate_v1 uuidv4 uuidv7 uuid"),
    (
        Uses::CHANCE,
        "random rand randomblob random_bytes gen_random_bytes gen_salt uuid_short txid_current \
        pg_current_xact_id pg_current_snapshot pg_backend_pid connection_id timeofday \
        unix_timestamp unixepoch last_insert_rowid",
    ),
    (
        Uses::RESHAPING,
        "age date_part julianday strftime timestampdiff md5 to_char date_format uuid_to_bin unhex",
    ),
    (Uses::TRANSACTION_LOCK, "pg_advisory_xact_lock pg_advisory_xact_lock_shared"),
    (
        Uses::TRANSACTION_LOCK.union(Uses::OTHERS_LOCKS),
        "pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared",
    ),
    (
        Uses::SESSION_LOCK,
        "pg_advisory_lock pg_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_shared \
        pg_advisory_unlock_all release_lock release_all_locks",
    ),
    (
        Uses::SESSION_LOCK.union(Uses::OTHERS_LOCKS),
        "pg_try_advisory_lock pg_try_advisory_lock_shared get_lock is_free_lock is_used_lock",
    ),
    (Uses::SLEEP, "pg_sleep pg_sleep_for pg_sleep_until sleep benchmark"),
    (Uses::SET_CONFIG, "set_config"),
];

const AGGREGATES: &str = "count sum total avg min max bool_and bool_or every bit_and bit_or bit_xor \
    stddev variance any_value";

/// Aggregates that list their inputs between brackets.
const BRACKETED_LISTS: &str = "array_agg json_agg jsonb_agg json_object_agg jsonb_object_agg \
    json_arrayagg json_objectagg json_group_array json_group_object";

/// Window functions that tell rows apart by their places.
const POSITIONAL: &str = "row_number first_value last_value nth_value lag lead ntile";

/// Others that touch no table, beyond those that the built-in engine has.
const HARMLESS: &str = "coalesce nullif greatest least mod row array any all some if ifnull iif \
    isnull nvl date time datetime timestamp year month day hour minute second date_add date_sub \
    datediff adddate subdate last_day str_to_date from_unixtime convert_tz hex bin char instr \
    locate substring_index find_in_set field printf typeof quote bin_to_uuid sha1 sha2 sha256 encode \
    decode json json_extract json_set json_object json_array json_contains json_length json_unquote \
    jsonb_array_elements jsonb_array_elements_text jsonb_each json_each int4range int8range numrange \
    tsrange tstzrange daterange isempty generate_series unnest rank dense_rank values nextval currval \
    lastval setval pg_get_serial_sequence current_setting pg_typeof version database user \
    current_user session_user current_schema current_database changes row_count found_rows last_insert_id";

fn is_among(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(name))
}

pub fn is_aggregate(name: &str) -> bool {
    is_among(AGGREGATES, name) || separator(name).is_some()
}

pub(super) fn is_timeout(setting: &str) -> bool {
    is_among(
        "lock_timeout innodb_lock_wait_timeout lock_wait_timeout max_statement_time max_execution_time",
        setting,
    )
}

pub(super) fn is_positional(name: &str) -> bool {
    is_among(POSITIONAL, name)
}

/// For an aggregate that lists its inputs, its usual separator. That of a bracketed list is empty.
pub(super) fn separator(name: &str) -> Option<&'static str> {
    match is_among("string_agg group_concat", name) {
        true => Some(","),
        false => is_among(BRACKETED_LISTS, name).then_some(""),
    }
}

impl Uses {
    /// `None` for a function that is not known to be built in.
    pub(super) fn of_call(name: &str) -> Option<Self> {
        let is_harmless = || {
            is_aggregate(name)
                || is_positional(name)
                || is_among(HARMLESS, name)
                || Builtin::is_known(&name.to_ascii_lowercase())
        };
        let listed = CALLS.iter().find(|(_, names)| is_among(names, name));
        listed.map(|(uses, _)| *uses).or_else(|| is_harmless().then(Self::empty))
    }

    /// A keyword, a system column or a system view.
    pub(super) fn of_word(word: &str) -> Self {
        let lists = [
            (Self::CLOCK, CLOCK_KEYWORDS),
            (Self::CHANCE, "xmin xmax ctid last_value"),
            (Self::RESHAPING, "epoch"),
            (Self::OTHERS_LOCKS, "pg_locks pg_stat_activity"),
        ];
        lists.into_iter().filter(|(_, words)| is_among(words, word)).map(|(uses, _)| uses).collect()
    }

    /// PostgreSQL and SQLite read `'now'` as the time.
    pub(super) fn of_string(text: &str) -> Self {
        if text.eq_ignore_ascii_case("now") { Self::CLOCK } else { Self::empty() }
    }
}

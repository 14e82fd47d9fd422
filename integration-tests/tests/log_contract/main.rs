//! What the runtime relies on in a `Log`. Each clause runs against the in-memory log and against a real broker, so
//! that tests on the first say something about the second.

mod group;
mod kafka_only;
mod reading;
mod subject;
mod topics;
mod transactions;

macro_rules! contract {
    ($($module:ident::$clause:ident,)*) => {
        mod memory {
            $(#[test] fn $clause() { crate::$module::$clause(&crate::subject::Subject::memory(stringify!($clause))) })*
        }
        mod kafka {
            $(#[test] fn $clause() { crate::$module::$clause(&crate::subject::Subject::kafka(stringify!($clause))) })*
        }
    };
}

contract! {
    topics::topics_are_created_once_and_told_apart,
    topics::what_is_missing_is_named,
    topics::offsets_are_found_by_time,
    topics::the_size_limit_is_the_stated_one,
    reading::messages_come_back_as_written,
    reading::reading_passes_markers_and_aborted_tails,
    reading::reading_outside_the_log_is_data_loss,
    reading::a_stalled_reader_holds_no_other_back,
    transactions::output_and_offsets_commit_together,
    transactions::a_fenced_writer_commits_nothing,
    transactions::a_restart_ends_the_open_transaction_and_keeps_the_slots,
    group::slots_move_only_once_released,
    group::a_group_and_a_topic_are_removed,
    group::a_member_with_no_slots_cannot_commit,
    group::a_taken_identity_stops_its_first_owner,
    group::a_silent_member_loses_its_slots,
}

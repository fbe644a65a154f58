"""Build a report from hits: apply waivers, redact private text, and list the waivers that a change adds."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from vaultline.core.errors import VaultlineError
from vaultline.guards import registry
from vaultline.guards.context import Change, Context
from vaultline.guards.external_waivers import ExternalWaivers
from vaultline.guards.findings import (
    AUTHOR_PATH,
    MEMORY_BLOCK,
    UNREAD_CONTAINER,
    UNSCANNED,
    Finding,
    Gap,
    Hit,
    LocatedHit,
    NewWaiver,
    Report,
    compute_fingerprint,
)
from vaultline.guards.note_handles import compute_handle, is_note, is_record_id
from vaultline.guards.redaction import redact_name
from vaultline.guards.rules import private_marker, secret
from vaultline.guards.sources.base import Source
from vaultline.policies import OVERLAY_NAME, loader

if TYPE_CHECKING:
    from vaultline.policies.models import PathWaiver, Policy

_REWRITE_ADVICE = "then rewrite history from that commit (`git rebase -i`, or git-filter-repo)"
_SHELL_SAFE_PATTERN = r"\w[\w./:-]*"


def record_hits(located_hits: Iterable[LocatedHit], context: Context, report: Report, source: Source | None) -> None:
    policies = _load_waiver_policies(context, source)
    public_waivers = {waiver.fingerprint for policy in policies for waiver in policy.waivers}
    path_waivers = [waiver for policy in policies for waiver in policy.path_waivers]
    private_waivers = set(context.private.waivers if context.private else ())
    reported_keys = {(finding.fingerprint, finding.member) for finding in report.findings}
    reported_keys |= {(gap["fingerprint"], gap["member"]) for gap in report.gaps}
    external_waivers = None
    for item in located_hits:
        hit = item.hit
        finding = _build_finding(item, context)
        if (finding.fingerprint, finding.member) in reported_keys:
            continue
        excuse = hit.excuse
        if hit.rule == secret.RULE and source and not excuse:
            external_waivers = external_waivers or ExternalWaivers(source, context)
            excuse = external_waivers.get_excuse(item)
        waivers = private_waivers if hit.rule in registry.VAULT_RULES else public_waivers
        is_waived = _is_waived(item, waivers, context) or _is_waived_by_path(item, path_waivers, source)
        if hit.rule == UNSCANNED:
            is_excused = bool(excuse) and not (excuse == UNREAD_CONTAINER and report.requires_containers)
            report.gaps.append(_build_gap(finding, is_blocking=not (is_waived or is_excused)))
        elif is_waived or excuse:
            report.waived_count += 1
            if excuse and source and source.reports_new_waivers:
                report.new_waivers.append(
                    {"rule": hit.rule, "path": finding.path, "fingerprint": finding.fingerprint, "reason": excuse}
                )
            continue  # not marked as reported: the value may recur on a line with no pragma
        else:
            _add_note_and_fix(finding, item, context)
            report.findings.append(finding)
        reported_keys.add((finding.fingerprint, finding.member))


def _load_waiver_policies(context: Context, source: Source | None) -> list[Policy]:
    policies = [context.policy]
    if source and source.waiver_tree:
        policies.append(loader.load_policy(context.cache, source.waiver_tree.read_overlay()))
    return policies


def _is_waived_by_path(item: LocatedHit, waivers: list[PathWaiver], source: Source | None) -> bool:
    patterns = [waiver.path for waiver in waivers if waiver.rule == item.hit.rule]
    if not patterns or (source and item.path in source.ref_names):  # a ref's name only looks like a path
        return False
    from vaultline.policies import globs  # pathspec is slow to import

    return any(re.search(globs.translate_anchored(pattern), item.path) for pattern in patterns)


def _get_salt(hit: Hit, context: Context) -> str:
    return context.private.salt if context.private and hit.rule in registry.VAULT_RULES else ""


def _is_waived(item: LocatedHit, waivers: set[str], context: Context) -> bool:
    hit = item.hit

    def has_waiver(value: bytes) -> bool:
        return compute_fingerprint(hit.rule, item.path, value, _get_salt(hit, context)) in waivers

    if not hit.is_waivable:
        return False
    if has_waiver(hit.value) or (hit.aliases and all(map(has_waiver, hit.aliases))):
        return True
    value_fingerprint, *passage_fingerprints = _get_repository_fingerprints(hit, context) or ("",)
    return value_fingerprint in waivers or (bool(passage_fingerprints) and waivers.issuperset(passage_fingerprints))


def _get_repository_fingerprints(hit: Hit, context: Context) -> tuple[str, ...]:
    """Return the path-independent fingerprints of private text: that of its value, then one for each passage."""
    if not (context.private and hit.rule in registry.VAULT_RULES):
        return ()
    scope = f"\0{context.private.waiver_scope}"  # no path contains NUL
    values = dict.fromkeys([hit.value, *(passage.key.encode() for passage in hit.passages)])
    return tuple(compute_fingerprint(hit.rule, scope, value, context.private.salt) for value in values)


def _build_finding(item: LocatedHit, context: Context) -> Finding:
    hit = item.hit
    fingerprint = compute_fingerprint(hit.rule, item.path, hit.value, _get_salt(hit, context))
    finding = Finding(hit, redact_name(item.path, context), item.commit, fingerprint)
    finding.member = redact_name(hit.member, context)
    if item.path != AUTHOR_PATH:  # accepting an email address does not make the client's name public in files
        finding.repository_fingerprints = _get_repository_fingerprints(hit, context)
    if hit.path:  # a tree guard's message may name another path
        finding.message = redact_name(hit.message, context)
    if hit.rule == private_marker.RULE and hit.is_waivable:
        finding.waiver_rule = MEMORY_BLOCK
    return finding


def _add_note_and_fix(finding: Finding, item: LocatedHit, context: Context) -> None:
    hit = item.hit
    if not hit.note:
        finding.fix = _format_fix(finding, hit)
        return
    if hit.foreign:
        _attach_foreign_note(finding, hit)
        return
    handle = compute_handle(hit.note, _get_salt(hit, context))
    is_safe_to_show = redact_name(hit.note, context) == hit.note
    finding.redacted = _build_finding(item, context)
    finding.can_share = finding.redacted.can_share = _can_share(hit, context)
    _attach_note(finding.redacted, hit, handle, handle)
    _attach_note(finding, hit, hit.note if is_safe_to_show else handle, handle)


def _can_share(hit: Hit, context: Context) -> bool:
    """Return whether the hit's note can be shared and is the only note that contains the hit's passages."""
    if context.private is None or any(set(passage.notes) != {hit.note} for passage in hit.passages):
        return False
    keys = context.private.read_shareable_keys(hit.note) if is_note(hit.note) else None
    return keys is not None and keys.issuperset(passage.key for passage in hit.passages)


def _attach_note(finding: Finding, hit: Hit, name: str, handle: str) -> None:
    finding.note = name
    finding.message += f" ({name})"
    finding.fix = _format_fix(finding, hit)
    if finding.can_share:
        argument = name if re.fullmatch(_SHELL_SAFE_PATTERN, name) else handle  # no quoting suits every shell
        finding.fix += f", or mark the note shareable with `vaultline share {argument}`"


def _attach_foreign_note(finding: Finding, hit: Hit) -> None:
    """Omit the note's path, which may name a client, and its handle, which this project cannot resolve."""
    if is_record_id(hit.note):
        finding.note = hit.note
        finding.message += f" ({hit.note}, in another project)"
    else:
        finding.message += " (in another project)"
    finding.fix = _format_fix(finding, hit)


def _format_allow_command(finding: Finding) -> str:
    return f'`vaultline allow {finding.fingerprint} --reason "..."`'


def _build_gap(finding: Finding, is_blocking: bool) -> Gap:
    return {
        "path": finding.path,
        "member": finding.member,
        "commit": finding.commit,
        "reason": finding.message,
        "blocks": is_blocking,
        "fingerprint": finding.fingerprint,
        "fix": f"make it readable, or accept it unread with {_format_allow_command(finding)}" if is_blocking else "",
    }


def _format_fix(finding: Finding, hit: Hit) -> str:
    fix = registry.GUARDS[finding.rule].FIX
    if finding.path == AUTHOR_PATH:
        fix = "choose another name and address with `git config user.name` and `git config user.email`"
    if finding.commit:
        if finding.rule == secret.RULE:
            fix = "rotate the credential"
        fix = f"{fix}, {_REWRITE_ADVICE}"
    if not hit.is_waivable:
        return fix
    return f"{fix}, or run {_format_allow_command(finding)}"


def find_new_waivers(change: Change, context: Context) -> Iterator[NewWaiver]:
    old_overlay = change.base.read_overlay() if change.base else None
    try:
        old_policy = loader.load_policy(context.cache, old_overlay)
    except VaultlineError:
        old_policy = loader.load_policy(context.cache)
    new_policy = loader.load_policy(context.cache, change.tree.read_overlay())
    old_fingerprints = {waiver.fingerprint for waiver in old_policy.waivers}
    for waiver in new_policy.waivers:
        if waiver.fingerprint not in old_fingerprints:
            rule, path, reason = (redact_name(field, context) for field in (waiver.rule, waiver.path, waiver.reason))
            yield {"rule": rule, "path": path, "fingerprint": waiver.fingerprint, "reason": reason}
    old_path_keys = {(waiver.rule, waiver.path) for waiver in old_policy.path_waivers}
    for path_waiver in new_policy.path_waivers:
        if (path_waiver.rule, path_waiver.path) not in old_path_keys:
            path, reason = redact_name(path_waiver.path, context), redact_name(path_waiver.reason, context)
            yield {"rule": path_waiver.rule, "path": path, "fingerprint": "", "reason": reason}
    for reason in _find_relaxed_settings(old_policy, new_policy):
        yield {"rule": "policy", "path": OVERLAY_NAME, "fingerprint": "", "reason": redact_name(reason, context)}


def _find_relaxed_settings(old_policy: Policy, new_policy: Policy) -> Iterator[str]:
    """Describe each setting that `new_policy` relaxes. Like a waiver, such a change suppresses findings."""
    old = old_policy.as_dict()
    new = new_policy.as_dict()
    for kind in ("tokens", "markers", "protected"):
        for rule in old[kind]:
            if rule not in new[kind]:
                yield f"drops or changes the rule for {rule['name']}"
    for table in ("files", "vault_text"):
        for key, value in new[table].items():
            if value > old[table][key]:
                yield f"raises {table}.{key}"
    for key in ("passage_weight", "spread_percent", "rare_weight", "common_weight", "filler_weight"):
        if new["vault_text"][key] < old["vault_text"][key]:
            yield f"lowers vault_text.{key}"

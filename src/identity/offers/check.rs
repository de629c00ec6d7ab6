//! The `accessRequests` section is validated here.

use crate::base::config::{AccessOffer, AccessRequests, Config, Faults, nearest};
use crate::base::model::{User, names};

const MAX_DESCRIPTION_BYTES: usize = 1024;

pub fn section(section: &AccessRequests, config: &Config, faults: &mut Faults) {
    if config.store.is_none() && !section.offers.is_empty() {
        faults.add("accessRequests.offers", "need a store to keep their requests; add a store section");
    }
    for (key, length) in [("lapseAfter", section.lapse_after), ("retention", section.retention)] {
        if length.whole_seconds() == 0 {
            faults.add(format!("accessRequests.{key}"), "must be at least 1s");
        }
    }
    if section.max_pending == 0 {
        faults.add("accessRequests.maxPending", "must be at least 1");
    }
    let clusters = config.cluster_names();
    for (index, offer) in section.offers.iter().enumerate() {
        let mut add =
            |key: &str, problem: &str| faults.add(format!("accessRequests.offers[{index}].{key}"), problem);
        if section.offers[..index].iter().any(|earlier| earlier.name == offer.name) {
            add("name", "is used twice");
        }
        for unknown in offer.clusters.iter().filter(|name| !clusters.contains(&name.as_str())) {
            add("clusters", &format!("there is no cluster {unknown:?}{}", nearest(unknown, &clusters)));
        }
        check_offer(offer, &mut add);
    }
}

fn check_offer(offer: &AccessOffer, add: &mut impl FnMut(&str, &str)) {
    let AccessOffer { eligible, approvers, .. } = offer;
    if !names::is_dns_label(&offer.name) {
        add("name", "is required, as at most 63 lower-case letters, digits and dashes");
    }
    if offer.description.len() > MAX_DESCRIPTION_BYTES {
        add("description", &format!("can have at most {MAX_DESCRIPTION_BYTES} bytes"));
    }
    let as_name = User { name: offer.group.clone(), ..User::default() };
    if as_name.check_fits_headers().is_err() {
        add("group", "is required, with no outer spaces or control characters");
    } else if names::is_reserved(&offer.group) {
        add("group", "is a reserved name; bind the rights to a group of your own, and offer that");
    }
    if offer.max_duration.whole_seconds() == 0 {
        add("maxDuration", "must be at least 1s");
    }
    if eligible.users.is_empty() && eligible.groups.is_empty() {
        add("eligible", "names nobody; list the users or groups that may ask");
    }
    let lists =
        [("eligible", &eligible.users, &eligible.groups), ("approvers", &approvers.users, &approvers.groups)];
    for (key, users, groups) in lists {
        if users.iter().chain(groups).any(|name| name.is_empty() || name.contains('*')) {
            add(key, "takes whole names; for everyone, list the group system:authenticated");
        }
    }
    if offer.is_self_approved() {
        if offer.approvals > 1 {
            add("approvals", "has no effect with selfApproved; remove one of the two");
        }
    } else if approvers.users.is_empty() && approvers.groups.is_empty() {
        add("approvers", "names nobody; list the users or groups that may answer, or set selfApproved");
    } else if offer.approvals == 0 || (approvers.groups.is_empty() && offer.approvals > approvers.users.len())
    {
        add("approvals", "must be at least 1, and no more than there are approvers");
    }
}

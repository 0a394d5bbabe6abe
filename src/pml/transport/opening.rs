//! Opens the fabric on a network that all hosts of the job can reach.
//!
//! The first rank of each host publishes a survey of its routes, and then which of them do not lead to the next host.
//! Rank 0 reads all of that, and decides. Each rank then opens its best card on that network, and publishes its address.

use super::fabric::{Fabric, Network, Offer, Offers, Options, Reach, Subnet, Survey};
use crate::error::{Error, Result};
use crate::os::sockets;
use crate::runtime::Job;
use crate::runtime::settings::{self, Transport};
use crate::runtime::wire::Wire;
use rustc_hash::FxHashSet;

pub const ADDRESS_KEY: &str = "fabric";
const SURVEY_KEY: &str = "survey";
const DEAD_ENDS_KEY: &str = "ends";
const NETWORK_KEY: &str = "network";

fn is_for_all() -> bool {
    settings::get().transport == Transport::Fabric
}

fn is_on_one_host(job: &Job) -> bool {
    job.local_ranks().len() == job.size() as usize
}

/// All ranks call this together.
pub fn for_job(job: &Job) -> Result<Fabric> {
    let fabric = if is_on_one_host(job) { for_other_jobs(job)? } else { with_other_hosts(job)? };
    job.put(ADDRESS_KEY, fabric.address())?;
    job.fence()?;
    Ok(fabric)
}

pub fn for_other_jobs(job: &Job) -> Result<Fabric> {
    let reach = if is_on_one_host(job) && is_for_all() { Reach::ThisHost } else { Reach::OtherHosts(None) };
    open_or_complain(job, Offers::query(job.size())?.ranked(reach, job.local_index())?)
}

fn with_other_hosts(job: &Job) -> Result<Fabric> {
    let (offers, first_ranks) = (Offers::query(job.size())?, job.first_ranks());
    let (tried, broken) = if job.local_index() == 0 {
        survey(job, &offers, &first_ranks)?
    } else {
        job.fence().and_then(|()| job.fence()).map(|()| (None, Vec::new()))?
    };
    if job.id().rank == 0 {
        job.put(NETWORK_KEY, &decide(job, &first_ranks).encode())?;
    }
    job.fence()?;
    // If rank 0 has died, each host's own preference must do.
    let network = fetch::<Option<Network>>(job, 0, NETWORK_KEY).flatten();
    let mut choices = offers.ranked(Reach::OtherHosts(network.as_ref()), job.local_index())?;
    let (best, has_subnet) = (choices[0].route.clone(), network.is_some_and(|network| network.subnet.is_some()));
    choices.retain(|Offer { route, .. }| {
        route.provider == best.provider && (!has_subnet || route.subnet() == best.subnet())
    });
    choices.sort_by_key(|offer| broken.iter().any(|other| other.route == offer.route));
    match tried.filter(|fabric| *fabric.route() == choices[0].route) {
        Some(fabric) => Ok(fabric),
        None => open_or_complain(job, choices),
    }
}

fn fetch<T: Wire>(job: &Job, rank: u32, key: &str) -> Option<T> {
    T::decode(&job.get(rank, key).ok()?)
}

/// For the first rank of a host. Gives the best card, if one has opened, and those that have not.
fn survey(job: &Job, offers: &Offers, first_ranks: &[u32]) -> Result<(Option<Fabric>, Vec<Offer>)> {
    let mut choices = offers.ranked(Reach::OtherHosts(None), 0)?;
    let (mut tried, mut broken, mut trouble) = (None, Vec::new(), None::<Error>);
    while tried.is_none() && choices.first().is_some_and(|offer| offer.route.is_card) {
        match open(job, &choices[0]) {
            Ok(fabric) => tried = Some(fabric),
            Err(error) => {
                broken.push(choices.remove(0));
                trouble.get_or_insert(error);
            }
        }
    }
    let routes = choices.into_iter().map(|offer| offer.route).filter(|route| route.leads_to_other_hosts()).collect();
    let mut own = Survey { routes, port: None, trouble: trouble.as_ref().map(Error::to_string) };
    if let Some(error) = trouble.filter(|_| own.routes.is_empty()) {
        return Err(error);
    }
    let listener =
        own.has_several_subnets().then(|| sockets::listen(settings::get().port_range.as_ref()).ok()).flatten();
    own.port = listener.as_ref().map(|(_, port)| *port);
    job.put(SURVEY_KEY, &own.encode())?;
    job.fence()?;
    let next = first_ranks[(job.host_of(job.id().rank) as usize + 1) % first_ranks.len()];
    let dead_ends = fetch(job, next, SURVEY_KEY).filter(|_| listener.is_some()).map(|next| own.dead_ends(&next));
    job.put(DEAD_ENDS_KEY, &dead_ends.unwrap_or_default().encode())?;
    job.fence()?;
    Ok((tried, broken))
}

/// Says once if the job must do without a card.
fn decide(job: &Job, first_ranks: &[u32]) -> Option<Network> {
    let survey_of = |&rank: &u32| Some((rank, fetch::<Survey>(job, rank, SURVEY_KEY)?));
    let (ranks, hosts): (Vec<u32>, Vec<Survey>) = first_ranks.iter().filter_map(survey_of).unzip();
    let dead_ends = ranks.iter().filter_map(|&rank| fetch::<Vec<Subnet>>(job, rank, DEAD_ENDS_KEY));
    let network = Survey::agree(&hosts, &dead_ends.flatten().collect::<FxHashSet<_>>())?;
    let troubled = ranks.iter().zip(&hosts).find_map(|(rank, host)| Some((rank, host.trouble.clone()?)));
    let lacking = || {
        let mut best = hosts.iter().filter_map(|host| host.routes.first());
        let card = &best.find(|route| route.is_card && route.provider != network.provider)?.provider;
        let has_it = |host: &Survey| host.routes.iter().any(|route| route.provider == *card);
        let (rank, _) = ranks.iter().zip(&hosts).find(|(_, host)| !has_it(host))?;
        Some((rank, format!("libfabric offers no {card}")))
    };
    if let Some((rank, why)) = troubled.or_else(lacking) {
        job.complain(&format!("on the host of rank {rank}, {why}; the job uses {}", network.provider));
    }
    Some(network)
}

/// Takes the first of `choices` that opens, and leads as far as the best.
fn open_or_complain(job: &Job, mut choices: Vec<Offer>) -> Result<Fabric> {
    let leads_away = choices[0].route.leads_to_other_hosts();
    choices.retain(|offer| offer.route.leads_to_other_hosts() == leads_away);
    let mut first_error = None;
    for offer in &choices {
        match open(job, offer) {
            Ok(fabric) => {
                // Further ranks prefer the same cards again.
                if let Some(error) = first_error.filter(|_| job.local_index() < choices.len()) {
                    job.complain(&format!("{error}; using {} on {}", offer.route.provider, offer.route.interface));
                }
                return Ok(fabric);
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.expect("there is at least one choice"))
}

fn open(job: &Job, offer: &Offer) -> Result<Fabric> {
    let options = Options {
        always_register: settings::get().fabric_register,
        outlives_peers: job.survives_failures(),
        // As long as an agent bears with a silent launcher.
        patience: settings::get().patience(job.survives_failures()),
        peers: job.size() - if is_for_all() { 1 } else { job.local_ranks().len() as u32 },
    };
    let open = || Fabric::open(offer, job.id(), job.secret(), options);
    // Two ranks may bind one port of a range, at which only the first can then listen.
    let rivals = settings::get().port_range.as_ref().filter(|_| offer.route.listens_on_tcp());
    (0..rivals.map_or(0, |_| job.local_ranks().len())).fold(open(), |outcome, _| outcome.or_else(|_| open()))
}

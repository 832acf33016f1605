//! Agents, messages, providers and the MCP server.

#[path = "../support/mod.rs"]
mod support;

mod helpers;
mod mcp;
mod mcp_protocol;
mod messages;
mod prime;
mod providers;
mod roles;

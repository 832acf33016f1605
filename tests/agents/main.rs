//! Agents, messages, providers and the MCP server.

#[path = "../support/mod.rs"]
mod support;

mod bearings;
mod cast;
mod mcp;
mod mcp_protocol;
mod messages;
mod providers;
mod roles;

"""The Local Climate Zones of Stewart and Oke (2012), with WUDAPT's numbers and colors."""

COLORS = {
    "compact-high-rise": "#8c0000",
    "compact-mid-rise": "#d10000",
    "compact-low-rise": "#ff0000",
    "open-high-rise": "#bf4d00",
    "open-mid-rise": "#ff6600",
    "open-low-rise": "#ff9955",
    "lightweight-low-rise": "#faee05",
    "large-low-rise": "#bcbcbc",
    "sparsely-built": "#ffccaa",
    "heavy-industry": "#555555",
    "dense-trees": "#006a00",
    "scattered-trees": "#00aa00",
    "bush-scrub": "#648525",
    "low-plants": "#b9db79",
    "bare-rock-or-paved": "#000000",
    "bare-soil-or-sand": "#fbf7ae",
    "water": "#6a6aff",
}
NUMBERS = {name: number for number, name in enumerate(COLORS, 1)}
SUBSETS = {"built": list(COLORS)[:10], "natural": list(COLORS)[10:]}

"""The bugs of a kernel's author: how each is worded, and the rules that all devices which look for them share."""

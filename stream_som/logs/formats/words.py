"""Values that mean something special. They are matched like keys, whatever their spelling."""

from enum import IntEnum


class Word(IntEnum):
    """What a value may mean. These are bits, since `1` or `true` means several things."""

    NO_ID = 1 << 0
    CREDENTIAL = 1 << 1  # the first word of an Authorization header
    NO_CATEGORY = 1 << 2
    PAGE_EVENT = 1 << 3
    YES = 1 << 4
    SPECULATIVE = 1 << 5
    DOCUMENT = 1 << 6
    SCRIPTED = 1 << 7
    HTML = 1 << 8
    DATA = 1 << 9
    PAGE_TYPE = 1 << 10  # what a `type` may say of a request or a page, and not of an event


_MISSING = "null,nil,undefined,unknown,nan,n/a,(null),<null>,(none),(not set),[object Object]"

WORDS = {
    Word.NO_ID: f"{_MISSING},none,0,-1,-1.0,false,true,anonymous,anon,anonymousUser,(anonymous),"
    "guest,nobody,unauthenticated,logged out,not logged in,deleted,redacted,[redacted],[filtered],"
    "::1,00000000-0000-0000-0000-000000000000",
    Word.CREDENTIAL: "Bearer,Basic,Digest,Negotiate,NTLM,Token,ApiKey,AWS4-HMAC-SHA256",
    # Azure calls the kind of a log its category.
    Word.NO_CATEGORY: f"{_MISSING},none,FrontDoorAccessLog,ApplicationGatewayAccessLog,"
    "AzureCdnAccessLog,AppServiceHTTPLogs",
    Word.PAGE_EVENT: "page,page_view,page_viewed,viewed_page,$pageview,page_load,page_loaded,"
    "loaded_a_page,page_visit,view,visit,pv,hit,request,access",
    Word.PAGE_TYPE: "navigation,access_log,log,http,web,nginx,apache,article,story,post,product,"
    "category,home,landing",
    Word.YES: "1,1.0,true,yes",
    # Next.js sends a number.
    Word.SPECULATIVE: "prefetch,prerender,preview,1,2",
    Word.DOCUMENT: "document",
    Word.SCRIPTED: "empty",
    Word.HTML: "text/html,application/xhtml+xml",
    Word.DATA: "application/json,text/x-component,text/sveltekit-data,text/x-script,"
    "text/vnd.turbo-stream.html",
}

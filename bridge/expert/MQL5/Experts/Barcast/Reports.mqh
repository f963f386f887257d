// What the EA tells Barcast: acknowledgements and its own heartbeat.

#define REPORT_MILLISECONDS 1000

long g_heartbeat_due = 0;

void ResetReports()
{
   g_heartbeat_due = 0;
}

void WriteHeartbeat()
{
   if(g_testing || g_now < g_heartbeat_due)
      return;
   string lines = FieldLine("version", EXPERT_VERSION) + IdentityLines()
                  + FieldLine("utc", IntegerToString((long)TimeGMT())) + FieldLine("beat", IntegerToString(g_now))
                  + FieldLine("problem", OpeningObstacle()) + FieldLine("capped", IsCapped() ? "1" : "0");
   if(ReplaceSealed("expert.beat", "expert", lines))
      g_heartbeat_due = g_now + REPORT_MILLISECONDS;
}

// The history is read for a new signal, and then only for as long as a late deal could still turn up.
void RefreshFills(Book &book)
{
   if(book.fills_due > 0 && (g_now < book.fills_due || book.fills_due > book.busy_moment + SETTLE_SECONDS * 1000))
      return;
   if(book.fills_due == 0)
      book.fills = "";
   Deal deals[];
   if(!ReadOwnDeals(book.symbol, book.signal.issued, deals))
      return;
   book.fills = "";
   book.fills_due = g_now + REPORT_MILLISECONDS;
   for(int i = 0; i < ArraySize(deals); i++)
   {
      string ticket_and_lots = WholeColumn(deals[i].ticket) + DecimalColumn(deals[i].lots);
      book.fills += FieldLine("fill", ticket_and_lots + DoubleToString(deals[i].price, 8));
   }
}

void Acknowledge(Book &book)
{
   RefreshFills(book);
   double lots = VolumeHeld(book.symbol, 1) - VolumeHeld(book.symbol, -1);
   string lines = FieldLine("id", book.signal.id) + FieldLine("sequence", IntegerToString(book.sequence))
                  + FieldLine("symbol", book.symbol) + FieldLine("status", book.status)
                  + FieldLine("message", book.message) + FieldLine("retcode", IntegerToString(book.retcode))
                  + FieldLine("lots", DoubleToString(lots, 8));
   if(StringLen(book.fills) > 0)
      lines += book.fills;
   if(lines != book.acknowledged && ReplaceSealed(BarcastEscape(book.symbol, true) + ".ack", "ack", lines))
      book.acknowledged = lines;
}

// The Strategy Tester has no reader for the files, so there a signal that came to nothing goes to the log.
void LogFailure(Book &book)
{
   if((book.status != "refused" && book.status != "expired") || book.acknowledged == book.signal.id)
      return;
   book.acknowledged = book.signal.id;
   Print("Barcast: ", book.signal.id, " ", book.status, ": ", book.message);
}

void WriteAcknowledgements()
{
   // Offline, the terminal's positions are old news or none at all.
   if(!IsExpertMode() || !g_connected)
      return;
   for(int i = 0; i < ArraySize(g_books); i++)
   {
      if(!HasTarget(g_books[i]))
         continue;
      if(g_testing)
         LogFailure(g_books[i]);
      else
         Acknowledge(g_books[i]);
   }
}
